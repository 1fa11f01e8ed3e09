firesteel_sources(SOURCES attention_task.cpp indexed.cpp rules_sequence.cpp tuned_attention.cpp)

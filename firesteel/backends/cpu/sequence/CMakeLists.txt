firesteel_sources(SOURCES
  attention_task.cpp dropout_attention.cpp indexed.cpp own_operator.cpp random_numbers.cpp recurrent_layer.cpp
  recurrent_operators.cpp rules_indexed.cpp rules_sequence.cpp softmax_task.cpp tuned_attention.cpp tuned_recurrent.cpp)

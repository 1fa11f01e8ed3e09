firesteel_sources(SOURCES layer_rules.cpp)

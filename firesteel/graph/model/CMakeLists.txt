firesteel_sources(
  SOURCES analysis.cpp model_graph.cpp model_run.cpp modes.cpp regions.cpp scalar_functions.cpp
    segments.cpp size_condition.cpp)

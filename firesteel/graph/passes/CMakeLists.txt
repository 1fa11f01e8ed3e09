firesteel_sources(
  SOURCES cut_before_update.cpp drop_unused_outputs.cpp merge_repeated_nodes.cpp pipeline.cpp
    remove_dead_nodes.cpp)

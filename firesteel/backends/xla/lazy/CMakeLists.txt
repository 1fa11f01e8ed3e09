firesteel_sources(
  SOURCES axes.cpp constants.cpp hash.cpp lazy.cpp math.cpp node_pool.cpp region.cpp
    row_padding.cpp shape.cpp structured.cpp view.cpp xla_thread.cpp)

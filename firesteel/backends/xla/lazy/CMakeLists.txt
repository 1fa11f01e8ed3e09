firesteel_sources(
  SOURCES constants.cpp hash.cpp lazy.cpp math.cpp node_pool.cpp region.cpp shape.cpp
    structured.cpp view.cpp xla_thread.cpp)

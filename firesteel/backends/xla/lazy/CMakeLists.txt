firesteel_sources(
  SOURCES constants.cpp hash.cpp math.cpp node_pool.cpp region.cpp shape.cpp structured.cpp
    value.cpp view.cpp)

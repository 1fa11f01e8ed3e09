firesteel_sources(SOURCES
  constants.cpp hash.cpp math.cpp region.cpp shape.cpp structured.cpp value.cpp view.cpp)

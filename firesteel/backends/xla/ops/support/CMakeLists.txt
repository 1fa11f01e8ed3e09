firesteel_sources(
  SOURCES axis_map.cpp common.cpp noise.cpp positions.cpp products.cpp)

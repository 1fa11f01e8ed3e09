firesteel_sources(
  SOURCES cuda_info.cpp)

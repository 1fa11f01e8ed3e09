firesteel_sources(
  HEADERS npy.h
  SOURCES
    npy.cpp)

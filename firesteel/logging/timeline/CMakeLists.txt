firesteel_sources(
  HEADERS timeline.h
  SOURCES timeline.cpp trace.cpp)

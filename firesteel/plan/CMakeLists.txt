firesteel_sources(
  HEADERS plan.h
  SOURCES plan.cpp)

firesteel_sources(
  SOURCES backend.cpp)

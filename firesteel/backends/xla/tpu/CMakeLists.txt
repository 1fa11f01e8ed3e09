firesteel_sources(
  SOURCES generations.cpp host.cpp)

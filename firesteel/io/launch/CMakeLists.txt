firesteel_sources(
  SOURCES launcher.cpp placement.cpp)

firesteel_sources(
  SOURCES memory_share.cpp models.cpp)

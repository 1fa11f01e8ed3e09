add_subdirectory(checkpoint)
add_subdirectory(schedulers)
firesteel_sources(
  SOURCES follow.cpp)

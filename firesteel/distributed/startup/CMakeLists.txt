firesteel_sources(
  SOURCES door.cpp meeting.cpp store.cpp)

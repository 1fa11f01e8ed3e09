firesteel_sources(
  HEADERS checkpoint_file.h
  SOURCES checkpoint_file.cpp state_layout.cpp)

firesteel_sources(
  HEADERS checkpoint_file.h
  SOURCES checkpoint_file.cpp frozen_references.cpp state_layout.cpp)

firesteel_sources(
  HEADERS language.h overlap.h
  SOURCES language.cpp overlap.cpp)

firesteel_sources(
  HEADERS records.h
  SOURCES record_files.cpp record_spans.cpp records.cpp)

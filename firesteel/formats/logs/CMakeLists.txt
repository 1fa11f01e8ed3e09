firesteel_sources(
  HEADERS log_record.h
  SOURCES csv_format.cpp event_file.cpp json_format.cpp pictures.cpp)

firesteel_sources(
  HEADERS csv.h
  SOURCES csv.cpp csv_layout.cpp csv_numbers.cpp csv_records.cpp table.cpp text_encoding.cpp)

firesteel_sources(
  HEADERS csv.h
  SOURCES column_index.cpp csv.cpp csv_decimal.cpp csv_footer.cpp csv_header.cpp csv_labels.cpp
    csv_layout.cpp csv_numbered_names.cpp csv_numbers.cpp csv_records.cpp csv_rows.cpp
    csv_sample.cpp csv_shape.cpp table.cpp)

target_link_libraries(firesteel PRIVATE firesteel_utf8proc)

firesteel_sources(
  HEADERS csv.h image.h image_folder.h npy.h
  SOURCES
    csv.cpp csv_layout.cpp csv_numbers.cpp csv_records.cpp image.cpp image_folder.cpp jpeg.cpp
    npy.cpp png.cpp table.cpp text_encoding.cpp)
target_link_libraries(firesteel PRIVATE JPEG::JPEG PNG::PNG)

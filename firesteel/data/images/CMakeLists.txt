firesteel_sources(
  HEADERS image.h image_folder.h
  SOURCES image.cpp image_folder.cpp jpeg.cpp png.cpp)
target_link_libraries(firesteel PRIVATE JPEG::JPEG PNG::PNG)

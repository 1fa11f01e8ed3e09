firesteel_sources(
  HEADERS image.h image_folder.h npy.h
  SOURCES
    image.cpp image_folder.cpp jpeg.cpp
    npy.cpp png.cpp)
target_link_libraries(firesteel PRIVATE JPEG::JPEG PNG::PNG)

firesteel_sources(
  HEADERS image.h
  SOURCES bmp.cpp exif.cpp image.cpp image_formats.cpp jpeg.cpp planes.cpp png.cpp
    png_writer.cpp tiff.cpp tiff_file.cpp webp.cpp)

target_link_libraries(firesteel PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF firesteel_webp)

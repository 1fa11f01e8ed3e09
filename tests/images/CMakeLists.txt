add_executable(read_images read_images.cpp)
firesteel_test_defaults(read_images)
firesteel_python_test(images cpu tests/images)

set(core error.cpp host_tensor.cpp input_file.cpp)
set(readers
  bmp.cpp exif.cpp image.cpp image_formats.cpp jpeg.cpp planes.cpp png.cpp tiff.cpp tiff_file.cpp webp.cpp)
list(TRANSFORM core PREPEND ${PROJECT_SOURCE_DIR}/firesteel/core/)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/firesteel/data/images/)
firesteel_fuzzer(images SOURCES fuzz_images.cpp ${core} ${readers}
  LIBRARIES JPEG::JPEG PNG::PNG TIFF::TIFF firesteel_webp SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

add_executable(read_images read_images.cpp)
firesteel_test_defaults(read_images)
firesteel_python_test(images cpu tests/images)

firesteel_fuzzer(images SOURCES fuzz_images.cpp
  READERS core/tensors/host_tensor io/input_file formats/images/*
  LIBRARIES JPEG::JPEG PNG::PNG TIFF::TIFF firesteel_webp SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

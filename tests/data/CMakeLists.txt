firesteel_test(data THREADS SOURCES
  data_loader_test.cpp huge_loader_test.cpp replay_buffer_test.cpp
  tensor_loader_test.cpp transforms_test.cpp)

add_executable(read_files read_files.cpp)
firesteel_test_defaults(read_files)
firesteel_python_test(data.readers cpu tests/data/test_readers.py)

set(core error.cpp host_tensor.cpp input_file.cpp)
set(readers
  npy.cpp)
list(TRANSFORM core PREPEND ${PROJECT_SOURCE_DIR}/firesteel/core/)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/firesteel/data/readers/)
firesteel_fuzzer(data SOURCES fuzz_data.cpp ${core} ${readers}
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

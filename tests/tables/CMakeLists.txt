firesteel_test(tables SOURCES csv_test.cpp)

set(core error.cpp host_tensor.cpp input_file.cpp)
list(TRANSFORM core PREPEND ${PROJECT_SOURCE_DIR}/firesteel/core/)
file(GLOB tables ${PROJECT_SOURCE_DIR}/firesteel/data/tables/*.cpp)
firesteel_fuzzer(tables SOURCES fuzz_tables.cpp ${core} ${tables}
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

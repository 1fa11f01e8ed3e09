firesteel_test(tables DEVICES cpu SOURCES csv_test.cpp)

add_executable(read_table read_table.cpp)
firesteel_test_defaults(read_table)
firesteel_python_test(tables.files cpu tests/tables --ignore tests/tables/test_pandas.py)
firesteel_python_test(tables.pandas "cpu;needs-trackers" tests/tables/test_pandas.py)

set(core error.cpp host_tensor.cpp input_file.cpp)
list(TRANSFORM core PREPEND ${PROJECT_SOURCE_DIR}/firesteel/core/)
file(GLOB tables ${PROJECT_SOURCE_DIR}/firesteel/data/tables/*.cpp)
firesteel_fuzzer(tables SOURCES fuzz_tables.cpp ${core} ${tables}
  LIBRARIES Iconv::Iconv firesteel_utf8proc SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

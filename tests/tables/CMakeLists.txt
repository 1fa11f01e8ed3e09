firesteel_test(tables DEVICES cpu SOURCES csv_test.cpp)

add_executable(read_table read_table.cpp)
firesteel_test_defaults(read_table)
firesteel_python_test(tables.files cpu tests/tables --ignore tests/tables/test_pandas.py)
firesteel_python_test(tables.pandas "cpu;needs-trackers" tests/tables/test_pandas.py)

firesteel_fuzzer(tables SOURCES fuzz_tables.cpp
  READERS core/tensors/host_tensor io/input_file io/text_encoding formats/tables/*
  LIBRARIES Iconv::Iconv firesteel_utf8proc SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

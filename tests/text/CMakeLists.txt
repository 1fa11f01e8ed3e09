firesteel_test(text THREADS SOURCES dataset_test.cpp loader_test.cpp records_test.cpp)

get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(has_gloo)
  firesteel_add_test(text.ranks cpu firesteel_cli launch --nproc 2 --
    $<TARGET_FILE:test_text> --device=cpu --gtest_brief=1 --gtest_filter=Shared*)
else()
  firesteel_skipped_test(text.ranks cpu "this build lacks Gloo's headers")
endif()

add_executable(text_driver driver.cpp)
firesteel_test_defaults(text_driver)
firesteel_python_test(text.transformers "cpu;needs-models" tests/text)

firesteel_fuzzer(text SOURCES fuzz_text.cpp
  READERS core/thread_state core/value io/input_file io/json io/memory io/number_text
    io/text_encoding formats/jinja/* formats/text/*
  LIBRARIES Iconv::Iconv nlohmann_json::nlohmann_json SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

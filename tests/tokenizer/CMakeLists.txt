firesteel_test(tokenizer DEVICES cpu THREADS SOURCES tokenizer_test.cpp)

# It needs none of LibTorch's headers, so it is quick to compile without the precompiled one.
add_executable(tokenizer_driver driver.cpp)
firesteel_defaults(tokenizer_driver)
target_link_libraries(tokenizer_driver PRIVATE firesteel::firesteel nlohmann_json::nlohmann_json)

firesteel_python_test(tokenizer.files cpu tests/tokenizer/test_files.py)
set(beside_package tests/tokenizer --ignore tests/tokenizer/test_files.py -m)
firesteel_python_test(tokenizer.package "cpu;needs-models" ${beside_package} "not full")
firesteel_python_test(tokenizer.package.full "cpu;full;needs-models" ${beside_package} full)

firesteel_fuzzer(tokenizer SOURCES fuzz_tokenizer.cpp
  READERS core/thread_state core/value io/json io/number_text io/http/base64
    formats/tokenizer/added_tokens formats/tokenizer/framing formats/tokenizer/parts
    formats/tokenizer/tokenizer formats/tokenizer/*/*
  LIBRARIES firesteel_pcre2 nlohmann_json::nlohmann_json SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

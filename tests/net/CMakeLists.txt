add_executable(hub_driver driver.cpp)
firesteel_test_defaults(hub_driver)
firesteel_python_test(net.hub cpu tests/net)

firesteel_fuzzer(answers SOURCES answers_fuzzer.cpp
  READERS io/input_file io/json io/number_text io/http/* formats/hub/answers logging/mlflow/answers
  LIBRARIES firesteel::firesteel firesteel_curl_headers firesteel_utf8proc nlohmann_json::nlohmann_json
    ${CMAKE_DL_LIBS}
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
if(TARGET fuzz_answers)
  target_compile_definitions(fuzz_answers PRIVATE FIRESTEEL_VERSION="${PROJECT_VERSION}")
endif()

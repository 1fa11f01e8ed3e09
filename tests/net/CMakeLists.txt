add_executable(hub_driver driver.cpp)
firesteel_test_defaults(hub_driver)
firesteel_python_test(net.hub cpu tests/net)

set(library ${PROJECT_SOURCE_DIR}/firesteel)
firesteel_fuzzer(answers
  SOURCES answers_fuzzer.cpp ${library}/formats/json.cpp ${library}/core/input_file.cpp
    ${library}/core/console.cpp ${library}/core/text.cpp
    ${library}/logging/mlflow/answers.cpp ${library}/net/curl.cpp
    ${library}/net/http.cpp ${library}/net/hub_answers.cpp
  LIBRARIES firesteel::firesteel firesteel_curl_headers firesteel_utf8proc nlohmann_json::nlohmann_json
    ${CMAKE_DL_LIBS}
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
if(TARGET fuzz_answers)
  target_compile_definitions(fuzz_answers PRIVATE FIRESTEEL_VERSION="${PROJECT_VERSION}")
endif()

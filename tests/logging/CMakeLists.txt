firesteel_test(logging SLOW THREADS SOURCES completeness_test.cpp
  files/files_test.cpp files/formats_test.cpp files/history_test.cpp log_handlers_test.cpp
  logger_test.cpp files/many_runs_test.cpp progress_bar_test.cpp sink_test.cpp)

add_executable(log_driver driver.cpp)
firesteel_test_defaults(log_driver)

firesteel_fuzzer(logs SOURCES files/log_fuzzer.cpp
  READERS io/json io/number_text io/protobuf formats/logs/csv_format formats/logs/json_format
  LIBRARIES firesteel::firesteel firesteel_protozero nlohmann_json::nlohmann_json
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/files/seeds)

set(labels cpu needs-trackers)
firesteel_python_test(logging.files "${labels}" tests/logging/test_files.py)
if(FIRESTEEL_BUILD_EXAMPLES)
  set(demo_test tests/logging/test_demo.py)
endif()
# In one process, so that they share a server.
firesteel_python_test(logging.mlflow "${labels}" tests/logging/test_mlflow.py
  tests/logging/test_mlflow_faults.py ${demo_test} -m "not full")
firesteel_python_test(logging.mlflow.full "${labels};full" tests/logging/test_mlflow_faults.py
  -m full)

firesteel_fuzzer(report SOURCES report_fuzzer.cpp
  READERS io/json io/number_text formats/logs/csv_format formats/logs/json_format
    logging/report/curve logging/report/log_reader logging/report/ranking logging/report/run_summary
  LIBRARIES firesteel::firesteel nlohmann_json::nlohmann_json
  SEEDS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

if(FIRESTEEL_BUILD_CLI)
  add_executable(report_sweep sweep.cpp)
  firesteel_test_defaults(report_sweep)

  firesteel_python_test(report.command cpu -m "not full" tests/report/test_finding.py
    tests/report/test_ranking.py tests/report/test_limits.py)
  firesteel_python_test(report.limits "cpu;full" -m full tests/report/test_limits.py)
  firesteel_python_test(report.page "cpu;needs-trackers" tests/report/test_page.py)
endif()

firesteel_test(handlers THREADS SOURCES
  goal_test.cpp handler_test.cpp lr_finder_test.cpp restart_test.cpp scheduler_test.cpp
  subject_test.cpp weight_snapshots_test.cpp)

add_executable(print_handlers print_handlers.cpp ../support/support.cpp)
firesteel_test_defaults(print_handlers)
target_compile_definitions(print_handlers PRIVATE FIRESTEEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
foreach(device IN ITEMS cpu xla)
  firesteel_python_test(handler_oracles.${device} ${device}
    tests/handlers/test_handler_oracles.py -k ${device})
endforeach()
firesteel_python_test(ignite_page cpu tests/handlers/test_ignite_page.py)

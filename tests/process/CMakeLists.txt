add_executable(process_trainee trainee.cpp surroundings.cpp)
firesteel_test_defaults(process_trainee)

if(FIRESTEEL_BUILD_CLI)
  firesteel_python_test(process.cpu cpu tests/process -k "not xla")
  firesteel_python_test(process.xla xla tests/process -k xla)
endif()

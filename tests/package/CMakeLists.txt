firesteel_add_test(package xla ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
  -DCOMPILER=${CMAKE_CXX_COMPILER} -DGENERATOR=${CMAKE_GENERATOR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)

# So that the compiler's warnings and the linter see the program too.
add_executable(package_consumer consumer/main.cpp)
firesteel_test_defaults(package_consumer)

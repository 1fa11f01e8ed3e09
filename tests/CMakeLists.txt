find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
include(${PROJECT_SOURCE_DIR}/cmake/Sanitizers.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Tests.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Fuzzers.cmake)

# Tests spend their time in the library, so they are compiled without optimization.
firesteel_precompiled_header(firesteel_test_pch OPTIONS -O0 LIBRARIES GTest::gmock
  HEADERS <gmock/gmock.h> <gtest/gtest.h> <torch/torch.h>)

add_library(firesteel_test_support OBJECT support/main.cpp support/stand_in_gpu.cpp
  support/support.cpp)
firesteel_test_defaults(firesteel_test_support)
target_compile_options(firesteel_test_support PRIVATE -fPIE)
target_compile_definitions(firesteel_test_support PRIVATE
  FIRESTEEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(folder IN ITEMS
    core structure graph engine devices xla data optim metrics checkpoint train capture cpu cuda handlers
    logging distributed parallel programs weights images tables text tokenizer net report launchers process
    exported exported_training exporter command demo examples docs package released setup soak
    benchmarks arm)
  add_subdirectory(${folder})
endforeach()

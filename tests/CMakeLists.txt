find_package(GTest REQUIRED)
set(FIRESTEEL_TEST_PYTHON ${PROJECT_SOURCE_DIR}/.deps/python/bin/python CACHE FILEPATH
  "A Python with the packages of scripts/environments/python.txt")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
include(${PROJECT_SOURCE_DIR}/cmake/Sanitizers.cmake)

# Tests spend their time in the library, so they are compiled without optimization.
firesteel_precompiled_header(firesteel_test_pch OPTIONS -O0 LIBRARIES GTest::gmock
  HEADERS <gmock/gmock.h> <gtest/gtest.h> <torch/torch.h>)

function(firesteel_test_defaults target)
  firesteel_defaults(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE firesteel::firesteel nlohmann_json::nlohmann_json GTest::gmock)
  target_precompile_headers(${target} REUSE_FROM firesteel_test_pch)
endfunction()

add_library(firesteel_test_support OBJECT support/main.cpp support/support.cpp)
firesteel_test_defaults(firesteel_test_support)
target_compile_options(firesteel_test_support PRIVATE -fPIE)
target_compile_definitions(firesteel_test_support PRIVATE
  FIRESTEEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Registers COMMAND as the test NAME. Exit status 77 means skipped.
function(firesteel_add_test name labels)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(environment FIRESTEEL_BUILD_DIR=${PROJECT_BINARY_DIR} FIRESTEEL_XLA_CACHE=off
    FIRESTEEL_QUIET=1 OMP_NUM_THREADS=1 ${sanitizer_environment})
  set_tests_properties(${name} PROPERTIES
    LABELS "${labels}" ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 3600)
endfunction()

# firesteel_test(NAME SOURCES ... [DEVICES cpu xla cuda] [SLOW] [THREADS])
# Builds test_NAME and runs it once for each device, as NAME.DEVICE with the device as its label.
# With SLOW, the suites whose names start with "Slow" run as NAME.DEVICE.full, labelled `full`.
# THREADS marks tests of threaded code, which `./run sanitize thread` runs.
function(firesteel_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "SLOW;THREADS" "" "SOURCES;DEVICES")
  if(NOT ARG_DEVICES)
    set(ARG_DEVICES cpu xla cuda)
  endif()
  add_executable(test_${name} ${ARG_SOURCES})
  firesteel_test_defaults(test_${name})
  target_link_libraries(test_${name} PRIVATE firesteel_test_support)
  set(threads "")
  if(ARG_THREADS)
    set(threads ";threads")
    add_dependencies(threaded_tests test_${name})
  endif()
  foreach(device IN LISTS ARG_DEVICES)
    set(command test_${name} --device=${device} --gtest_brief=1)
    firesteel_add_test(${name}.${device} "${device}${threads}" ${command}
      --gtest_filter=-Slow*${sanitizer_filter})
    if(ARG_SLOW)
      firesteel_add_test(${name}.${device}.full "${device};full" ${command} --gtest_filter=Slow*)
    endif()
  endforeach()
endfunction()

# firesteel_python_test(NAME LABELS PYTEST_ARGUMENT...), with paths relative to the checkout.
function(firesteel_python_test name labels)
  if(NOT EXISTS ${FIRESTEEL_TEST_PYTHON})
    firesteel_add_test(${name} "${labels}" sh -c "echo 'skipped: no FIRESTEEL_TEST_PYTHON' && exit 77")
    return()
  endif()
  firesteel_add_test(${name} "${labels}" ${CMAKE_COMMAND} -E chdir ${PROJECT_SOURCE_DIR}
    ${FIRESTEEL_TEST_PYTHON} -B -m pytest -q -rs -p no:cacheprovider ${ARGN})
endfunction()

include(${PROJECT_SOURCE_DIR}/cmake/Fuzzers.cmake)

foreach(folder IN ITEMS
    core engine devices xla data optim metrics checkpoint train capture cpu handlers logging
    distributed
    demo examples docs package soak)
  add_subdirectory(${folder})
endforeach()

# The functions that register tests. A test is skipped only for a part that is optional, or that the
# build was told to do without. A label `needs-PART` makes `./run test` install that part.

set(FIRESTEEL_TEST_PYTHON "" CACHE STRING
  "A Python with the packages of scripts/environments/python.txt; if empty, its tests are skipped")
set(FIRESTEEL_TRACKERS_PYTHON ${PROJECT_SOURCE_DIR}/.deps/trackers/bin/python CACHE FILEPATH
  "A Python with the packages of scripts/environments/trackers.txt")

option(FIRESTEEL_TEST_XLA_ON_GPU "The tests named *.xla will run on a GPU, and need no CPU plugin" OFF)

set(no_xla "")
if(EXISTS ${FIRESTEEL_XLA_ROOT}/plugin-left-out AND NOT EXISTS ${FIRESTEEL_XLA_CPU_PLUGIN})
  set(no_xla "the offline bundle left XLA's CPU plugin out: use ./run bundle --full")
endif()

# The programs of the tests that are labelled `cuda`.
add_custom_target(cuda_tests)

function(firesteel_test_defaults target)
  firesteel_defaults(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE firesteel::firesteel nlohmann_json::nlohmann_json GTest::gmock)
  target_precompile_headers(${target} REUSE_FROM firesteel_test_pch)
endfunction()

function(firesteel_skipped_test name labels reason)
  add_test(NAME ${name} COMMAND sh -c [[echo "skipped: $0" && exit 77]] "${reason}")
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77)
endfunction()

# Registers COMMAND as the test NAME. One that cannot run prints `skipped: REASON`, and exits with 77.
function(firesteel_add_test name labels)
  if(no_xla AND xla IN_LIST labels AND NOT (FIRESTEEL_TEST_XLA_ON_GPU AND name MATCHES "\\.xla$"))
    firesteel_skipped_test(${name} "${labels}" "${no_xla}")
    return()
  endif()
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(environment FIRESTEEL_BUILD_DIR=${PROJECT_BINARY_DIR} FIRESTEEL_XLA_CACHE=off
    FIRESTEEL_QUIET=1 OMP_NUM_THREADS=1 FIRESTEEL_TEST_NO_XLA=${no_xla} ${sanitizer_environment})
  set_tests_properties(${name} PROPERTIES
    LABELS "${labels}" ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 3600)
  # These get XLA as users do, and not the quick compiler of `./run test`.
  if(optimized IN_LIST labels OR needs-libtpu IN_LIST labels OR needs-gpucompiler IN_LIST labels)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION XLA_FLAGS=unset:)
  endif()
endfunction()

# firesteel_test(NAME SOURCES ... [DEVICES cpu xla cuda] [LABELS ...] [SLOW] [THREADS])
# Builds test_NAME and runs it once for each device, as NAME.DEVICE with the device as its label.
# With SLOW, the suites whose names start with "Slow" run as NAME.DEVICE.full, labelled `full`.
# THREADS marks tests of threaded code, which `./run sanitize thread` runs.
function(firesteel_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "SLOW;THREADS" "" "SOURCES;DEVICES;LABELS")
  if(NOT ARG_DEVICES)
    set(ARG_DEVICES cpu xla cuda)
  endif()
  add_executable(test_${name} ${ARG_SOURCES})
  firesteel_test_defaults(test_${name})
  target_link_libraries(test_${name} PRIVATE firesteel_test_support)
  if(cuda IN_LIST ARG_DEVICES)
    add_dependencies(cuda_tests test_${name})
  endif()
  if(ARG_THREADS)
    list(APPEND ARG_LABELS threads)
    add_dependencies(threaded_tests test_${name})
  endif()
  foreach(device IN LISTS ARG_DEVICES)
    set(command test_${name} --device=${device} --gtest_brief=1)
    set(labels ${device} ${ARG_LABELS})
    firesteel_add_test(${name}.${device} "${labels}" ${command}
      --gtest_filter=-Slow*${sanitizer_filter})
    if(ARG_SLOW)
      firesteel_add_test(${name}.${device}.full "${device};full" ${command} --gtest_filter=Slow*)
    endif()
  endforeach()
endfunction()

# firesteel_python_test(NAME LABELS PYTEST_ARGUMENT...), with paths relative to the checkout. It runs
# in FIRESTEEL_TEST_PYTHON, unless a label is `needs-trackers`, `needs-models` or `needs-timm`.
function(firesteel_python_test name labels)
  if(needs-trackers IN_LIST labels)
    set(python ${FIRESTEEL_TRACKERS_PYTHON} "the trackers, TensorBoard and MLflow, are not installed")
  elseif(needs-models IN_LIST labels)
    set(python ${PROJECT_SOURCE_DIR}/.deps/models/bin/python "Transformers is not installed")
  elseif(needs-timm IN_LIST labels)
    set(python ${PROJECT_SOURCE_DIR}/.deps/timm/bin/python "timm is not installed")
  elseif(FIRESTEEL_TEST_PYTHON)
    set(python ${FIRESTEEL_TEST_PYTHON} -)
    list(APPEND labels needs-python)
  else()
    firesteel_skipped_test(${name} "${labels}" "there is no Python to compare with: set FIRESTEEL_PYTHON")
    return()
  endif()
  firesteel_add_test(${name} "${labels}" ${PROJECT_SOURCE_DIR}/tests/support/pytest.sh ${python} ${ARGN})
endfunction()

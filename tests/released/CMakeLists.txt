# What users wrote and stored with a released commit, against today's library. See README.md.

set(release ${CMAKE_CURRENT_SOURCE_DIR}/c5ee632)

# The examples include each other as "examples/...", which must find the copies.
function(released_defaults target)
  firesteel_test_defaults(${target})
  target_include_directories(${target} BEFORE PRIVATE ${release})
  target_link_libraries(${target} PRIVATE CLI11::CLI11 ZLIB::ZLIB)
endfunction()

add_library(released_support OBJECT
  ${release}/examples/fashion_mnist/data.cpp ${release}/examples/support/program.cpp)
released_defaults(released_support)
target_compile_options(released_support PRIVATE -fPIE)

foreach(example IN ITEMS cart_pole fashion_mnist fine_tune_gpt2 gan heat_equation transfer_learning)
  add_executable(released_${example} ${release}/examples/${example}/main.cpp)
  released_defaults(released_${example})
  target_link_libraries(released_${example} PRIVATE released_support)
endforeach()
target_sources(released_fashion_mnist PRIVATE
  ${release}/examples/fashion_mnist/flags.cpp ${release}/examples/fashion_mnist/logging.cpp)
target_compile_definitions(released_fine_tune_gpt2 PRIVATE
  DEFAULT_TEXT="${PROJECT_SOURCE_DIR}/LICENSE")

firesteel_manual_program(released_manual ${release}/manual/context.h ${release}/manual/blocks.md)

add_executable(stored_run ${release}/runs/main.cpp)
firesteel_test_defaults(stored_run)
add_dependencies(cuda_tests stored_run)

firesteel_python_test(released.programs cpu tests/released/test_programs.py)
firesteel_python_test(released.runs.cpu cpu tests/released/test_runs.py -k "not xla and not cuda")
get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(NOT has_gloo)
  set_property(TEST released.runs.cpu APPEND PROPERTY ENVIRONMENT FIRESTEEL_TEST_NO_GLOO=1)
endif()
foreach(device IN ITEMS xla cuda)
  firesteel_python_test(released.runs.${device} ${device} tests/released/test_runs.py -k ${device})
endforeach()
firesteel_python_test(released.events "cpu;needs-trackers" tests/released/test_events.py)

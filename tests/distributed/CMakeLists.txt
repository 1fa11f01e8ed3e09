add_executable(distributed_worker worker.cpp)
firesteel_test_defaults(distributed_worker)

add_executable(test_distributed collectives_test.cpp data_test.cpp handlers_test.cpp
  saving_test.cpp step_context_test.cpp training_test.cpp)
firesteel_test_defaults(test_distributed)
target_link_libraries(test_distributed PRIVATE firesteel_test_support)
add_dependencies(test_distributed firesteel_cli)
add_dependencies(threaded_tests test_distributed)
add_dependencies(cuda_tests test_distributed)

get_property(has_gloo GLOBAL PROPERTY FIRESTEEL_HAS_GLOO)
if(NOT has_gloo)
  firesteel_skipped_test(distributed "cpu;cuda" "this build lacks Gloo's headers")
  return()
endif()

# Runs the suite on each of that many ranks. On CUDA it goes through NCCL.
function(firesteel_launched_test device ranks labels)
  firesteel_add_test(distributed.${device}.${ranks} "${device};${labels}"
    firesteel_cli launch --nproc ${ranks} --
    $<TARGET_FILE:test_distributed> --device=${device} --gtest_brief=1)
endfunction()
firesteel_launched_test(cpu 2 threads)
firesteel_launched_test(cpu 3 full)
firesteel_launched_test(cpu 4 "")
firesteel_launched_test(xla 2 full)
firesteel_launched_test(cuda 2 "")
firesteel_launched_test(cuda 4 full)

# The library as a build without Gloo's headers links it.
add_library(firesteel_without_gloo SHARED ${PROJECT_SOURCE_DIR}/firesteel/distributed/transport/no_gloo.cpp
  "$<FILTER:$<TARGET_OBJECTS:firesteel>,EXCLUDE,/gloo\\.cpp>")
firesteel_defaults(firesteel_without_gloo)
set_target_properties(firesteel_without_gloo PROPERTIES OUTPUT_NAME firesteel UNITY_BUILD OFF
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/without_gloo)
target_link_libraries(firesteel_without_gloo PRIVATE $<TARGET_PROPERTY:firesteel,LINK_LIBRARIES>)
target_include_directories(firesteel_without_gloo PRIVATE ${PROJECT_SOURCE_DIR})
add_dependencies(firesteel_without_gloo firesteel)
target_sources(firesteel_without_gloo PRIVATE "$<TARGET_GENEX_EVAL:firesteel,$<TARGET_PROPERTY:firesteel,FIRESTEEL_KERNEL_OBJECTS>>")

firesteel_python_test(distributed.jobs cpu tests/distributed/test_jobs.py -k "not full")
firesteel_python_test(distributed.jobs.full "cpu;full" tests/distributed/test_jobs.py -k full)

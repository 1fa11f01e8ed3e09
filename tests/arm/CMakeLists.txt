if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  firesteel_skipped_test(arm.full "cpu;full" "the NEON kernels are compared with those for x86-64")
  return()
endif()

# The same trials on the library's AVX2 kernels.
add_executable(kernel_trials basic.cpp images.cpp loops.cpp main.cpp sequences.cpp)
firesteel_defaults(kernel_trials)
target_compile_features(kernel_trials PRIVATE cxx_std_20)
target_compile_options(kernel_trials PRIVATE -O0)
target_include_directories(kernel_trials PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(kernel_trials PRIVATE FIRESTEEL_INSTRUCTION_SET=avx2)
target_link_libraries(kernel_trials PRIVATE Threads::Threads)
get_target_property(objects firesteel FIRESTEEL_KERNEL_OBJECTS)
list(FILTER objects INCLUDE REGEX "_avx2>")
target_sources(kernel_trials PRIVATE ${objects})

firesteel_python_test(arm.full "cpu;full;needs-arm" tests/arm/test_neon.py)

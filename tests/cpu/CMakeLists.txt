firesteel_test(cpu SLOW DEVICES cpu
  SOURCES fusion_test.cpp image_convolution_test.cpp image_test.cpp kept_memory_test.cpp kernels_test.cpp random_networks_test.cpp
    sequence_attention_test.cpp sequence_recurrent_test.cpp sequence_test.cpp)

# The kernels follow LibTorch's choice of instruction set. With "default" there are none.
foreach(capability IN ITEMS avx2 default)
  firesteel_add_test(cpu.${capability}.full "cpu;full"
    ${CMAKE_COMMAND} -E env ATEN_CPU_CAPABILITY=${capability} $<TARGET_FILE:test_cpu> --gtest_brief=1)
endforeach()

add_library(step_runner MODULE step_runner.cpp)
firesteel_defaults(step_runner)
set_target_properties(step_runner PROPERTIES PREFIX "")
target_compile_options(step_runner PRIVATE -O0)
target_link_libraries(step_runner PRIVATE firesteel::firesteel)
firesteel_python_test(cpu.conformance.full "cpu;full" tests/cpu/conformance_test.py)

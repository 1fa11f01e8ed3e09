firesteel_test(cpu SLOW DEVICES cpu
  SOURCES fusion_test.cpp image_test.cpp kept_memory_test.cpp kernels_test.cpp random_networks_test.cpp
    sequence_attention_test.cpp sequence_recurrent_test.cpp sequence_test.cpp)

# The kernels follow LibTorch's choice of instruction set. With "default" there are none.
foreach(capability IN ITEMS avx2 default)
  firesteel_add_test(cpu.${capability}.full "cpu;full"
    ${CMAKE_COMMAND} -E env ATEN_CPU_CAPABILITY=${capability} $<TARGET_FILE:test_cpu> --gtest_brief=1)
endforeach()

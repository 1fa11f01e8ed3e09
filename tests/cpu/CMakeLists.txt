firesteel_test(cpu SOURCES kept_memory_test.cpp kernels_test.cpp DEVICES cpu)

# The kernels follow LibTorch's choice of instruction set. With "default" there are none.
foreach(capability IN ITEMS avx2 default)
  firesteel_add_test(cpu.${capability}.full "cpu;full"
    ${CMAKE_COMMAND} -E env ATEN_CPU_CAPABILITY=${capability} $<TARGET_FILE:test_cpu> --gtest_brief=1)
endforeach()

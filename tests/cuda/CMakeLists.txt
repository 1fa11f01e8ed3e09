firesteel_test(gpu_paths DEVICES cuda
  SOURCES closing_test.cpp graphs_test.cpp memory_test.cpp recurrent_test.cpp scaler_test.cpp)

# With no GPU, these run CUDA's replayer on tests/support/stand_in_gpu.h.
foreach(suite IN ITEMS gpu_paths capture inference)
  firesteel_add_test(${suite}.stand_in cpu test_${suite} --device=stand-in --gtest_brief=1
    --gtest_filter=-Slow*${sanitizer_filter})
endforeach()

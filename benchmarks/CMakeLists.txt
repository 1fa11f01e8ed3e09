firesteel_program(bench_capture capture/main.cpp)
firesteel_program(bench_checkpoint checkpoint/main.cpp)
firesteel_program(bench_metrics metrics/main.cpp)
firesteel_program(bench_steps steps/flops.cpp steps/main.cpp steps/peak.cpp steps/workloads.cpp)
firesteel_program(bench_logging logging/main.cpp
  ${PROJECT_SOURCE_DIR}/examples/fashion_mnist/logging.cpp)
firesteel_program(bench_activations activations/main.cpp)
firesteel_program(bench_xla xla/main.cpp steps/workloads.cpp)
firesteel_program(bench_distributed distributed/main.cpp steps/workloads.cpp)
firesteel_program(bench_tokenizer tokenizer/main.cpp)
firesteel_program(bench_lora lora/main.cpp)
firesteel_program(bench_inference inference/main.cpp)

# `./run bench products` installs libxsmm. oneDNN and MKL come with the pinned LibTorch. MKL is
# named, so that it goes before the BLAS that libxsmm brings.
set(libxsmm ${PROJECT_SOURCE_DIR}/.deps/libxsmm)
set(onednn ${FIRESTEEL_TORCH_LIBRARY_DIR}/libdnnl.so)
set(mkl ${FIRESTEEL_TORCH_LIBRARY_DIR}/libmkl_intel_lp64.so)
if(EXISTS ${libxsmm}/lib/libxsmm.so AND EXISTS ${onednn} AND EXISTS ${mkl})
  firesteel_program(bench_products products/main.cpp)
  set_target_properties(bench_products PROPERTIES EXCLUDE_FROM_ALL ON)
  target_include_directories(bench_products SYSTEM PRIVATE ${libxsmm}/include)
  target_link_libraries(bench_products PRIVATE ${mkl} ${onednn} ${libxsmm}/lib/libxsmm.so ${CMAKE_DL_LIBS})
endif()

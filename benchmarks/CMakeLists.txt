firesteel_program(bench_capture capture/main.cpp)
firesteel_program(bench_checkpoint checkpoint/main.cpp)
firesteel_program(bench_metrics metrics/main.cpp)
firesteel_program(bench_steps steps/main.cpp steps/workloads.cpp)
firesteel_program(bench_logging logging/main.cpp
  ${PROJECT_SOURCE_DIR}/examples/fashion_mnist/logging.cpp)
firesteel_program(bench_activations activations/main.cpp)
firesteel_program(bench_xla xla/main.cpp steps/workloads.cpp)
firesteel_program(bench_distributed distributed/main.cpp steps/workloads.cpp)

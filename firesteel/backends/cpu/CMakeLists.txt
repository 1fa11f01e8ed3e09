firesteel_sources(
  HEADERS memory.h
  SOURCES adam_step.cpp backend.cpp kept_memory.cpp kernels.cpp matmul.cpp tuned_operators.cpp workers.cpp)

add_subdirectory(fusion)
add_subdirectory(image)
add_subdirectory(replay)
add_subdirectory(sequence)
add_subdirectory(simd)

firesteel_sources(
  HEADERS memory.h
  SOURCES adam_step.cpp backend.cpp indexed.cpp kept_memory.cpp kernels.cpp matmul.cpp tuned_operators.cpp workers.cpp)

add_subdirectory(replay)

# firesteel_kernels(INSTRUCTION_SET LANES OPTION...)
# The kernels are compiled once for each instruction set, and optimized in every kind of build.
function(firesteel_kernels instruction_set lanes)
  set(target firesteel_${instruction_set})
  add_library(${target} OBJECT
    simd/adam.cpp simd/attention.cpp simd/convolution.cpp simd/copy.cpp simd/elementwise.cpp
    simd/normalization.cpp simd/pooling.cpp simd/product.cpp simd/reductions.cpp simd/table.cpp)
  firesteel_defaults(${target})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE firesteel_highway)
  target_compile_definitions(${target} PRIVATE
    FIRESTEEL_INSTRUCTION_SET=${instruction_set} FIRESTEEL_LANES=${lanes} HWY_DISABLE_PCLMUL_AES)
  # A short loop that crosses a cache line can take a third longer.
  target_compile_options(${target} PRIVATE
    -O2 -falign-loops=64 -ffp-contract=fast -fno-math-errno -Wno-psabi ${ARGN})
  target_sources(firesteel PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(avx2 -mavx2 -mbmi -mbmi2 -mf16c -mfma)
  firesteel_kernels(avx2 8 ${avx2})
  firesteel_kernels(avx512 16 ${avx2} -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  firesteel_kernels(neon 4)
endif()

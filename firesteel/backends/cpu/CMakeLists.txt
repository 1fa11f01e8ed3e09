firesteel_sources(
  HEADERS memory.h
  SOURCES backend.cpp indexed.cpp kept_memory.cpp kernels.cpp matmul.cpp tuned_operators.cpp workers.cpp)

# The kernels are compiled once for each instruction set, and optimized in every kind of build.
function(firesteel_kernels instruction_set)
  set(target firesteel_${instruction_set})
  add_library(${target} OBJECT
    simd/adam.cpp simd/attention.cpp simd/convolution.cpp simd/copy.cpp simd/elementwise.cpp
    simd/normalization.cpp simd/pooling.cpp simd/product.cpp simd/reductions.cpp simd/table.cpp)
  firesteel_defaults(${target})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    -O2 -ffp-contract=fast -fno-math-errno -Wno-psabi -mfma ${ARGN})
  target_sources(firesteel PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  firesteel_kernels(avx2 -mavx2)
  firesteel_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()

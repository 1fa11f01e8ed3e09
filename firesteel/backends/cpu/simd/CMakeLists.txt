# firesteel_kernels_for(INSTRUCTION_SET LANES SOURCES OPTION...)
function(firesteel_kernels_for instruction_set lanes sources)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(target firesteel_${folder}_${instruction_set})
  add_library(${target} OBJECT ${sources})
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
  set_property(TARGET firesteel APPEND PROPERTY FIRESTEEL_KERNEL_OBJECTS $<TARGET_OBJECTS:${target}>)
endfunction()

# firesteel_kernels(SOURCE...)
# The kernels are compiled once for each instruction set, and optimized in every kind of build.
function(firesteel_kernels)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set(avx2 -mavx2 -mbmi -mbmi2 -mf16c -mfma)
    firesteel_kernels_for(avx2 8 "${ARGN}" ${avx2})
    firesteel_kernels_for(avx512 16 "${ARGN}" ${avx2} -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl)
  elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    firesteel_kernels_for(neon 4 "${ARGN}")
  endif()
endfunction()

firesteel_kernels(adam.cpp copy.cpp dots.cpp normalization.cpp product.cpp product_shares.cpp
  table.cpp)
add_subdirectory(image)
add_subdirectory(loops)
add_subdirectory(sequence)

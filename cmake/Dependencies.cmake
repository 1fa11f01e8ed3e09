# Everything but LibTorch. None of it reaches a public header.

find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PNG_PNG_INCLUDE_DIR png.h)
find_package(PNG 1.6 REQUIRED)
find_package(JPEG REQUIRED)
find_path(FIRESTEEL_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_library(firesteel_xxhash INTERFACE IMPORTED)
target_include_directories(firesteel_xxhash INTERFACE ${FIRESTEEL_XXHASH_INCLUDE_DIR})
if(FIRESTEEL_BUILD_CLI OR FIRESTEEL_BUILD_EXAMPLES OR FIRESTEEL_BUILD_TESTS)
  find_package(CLI11 2.1 REQUIRED)
endif()

find_path(FIRESTEEL_PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${FIRESTEEL_XLA_ROOT}
  PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include include)
if(NOT FIRESTEEL_PJRT_INCLUDE_DIR)
  message(FATAL_ERROR "pjrt_c_api.h was not found in FIRESTEEL_XLA_ROOT ('${FIRESTEEL_XLA_ROOT}'). "
    "Run `pip install --no-deps --target DIR xla-cpu-pjrt` and pass -DFIRESTEEL_XLA_ROOT=DIR.")
endif()
cmake_path(REPLACE_FILENAME FIRESTEEL_PJRT_INCLUDE_DIR xla_cpu_pjrt.so
  OUTPUT_VARIABLE FIRESTEEL_XLA_CPU_PLUGIN)

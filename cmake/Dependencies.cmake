# Everything but LibTorch. None of it reaches a public header.

# Installs `what` (libraries, xla or gloo) under the build folder, unless each of the headers is found.
function(firesteel_fetch_unless_found what prefix_variable)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" "HEADERS;SEARCH")
  set(deps ${PROJECT_BINARY_DIR}/deps)
  foreach(header IN LISTS ARG_HEADERS)
    unset(folder)
    find_path(folder ${header} ${ARG_SEARCH} NO_CACHE)
    if(folder)
      continue()
    endif()
    message(STATUS "Firesteel: found no ${header}, so using ${deps}/${what}")
    execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/fetch.sh ${what} ${deps}
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Firesteel found no ${header}, and could not download it. "
        "docs/install.md lists the packages to install.")
    endif()
    set(${prefix_variable} ${deps}/${what} ${${prefix_variable}} PARENT_SCOPE)
    return()
  endforeach()
endfunction()

set(headers nlohmann/json.hpp zlib.h png.h jpeglib.h xxhash.h)
if(FIRESTEEL_BUILD_CLI OR FIRESTEEL_BUILD_EXAMPLES OR FIRESTEEL_BUILD_TESTS)
  list(APPEND headers CLI/CLI.hpp)
endif()
# A toolchain file or a conda build may confine searches to its root, which the wheel is not in.
set(pjrt_search PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include include CMAKE_FIND_ROOT_PATH_BOTH)
if(FIRESTEEL_FETCH)
  firesteel_fetch_unless_found(libraries CMAKE_PREFIX_PATH HEADERS ${headers})
  firesteel_fetch_unless_found(xla FIRESTEEL_XLA_ROOT HEADERS pjrt_c_api.h
    SEARCH HINTS ${FIRESTEEL_XLA_ROOT} ${pjrt_search})
  if(FIRESTEEL_GLOO OR NOT DEFINED FIRESTEEL_GLOO)
    firesteel_fetch_unless_found(gloo CMAKE_PREFIX_PATH HEADERS gloo/rendezvous/store.h
      SEARCH HINTS ${FIRESTEEL_TORCH_PREFIX}/include ${PROJECT_SOURCE_DIR}/.deps/gloo/include)
  endif()
endif()

find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PNG_PNG_INCLUDE_DIR png.h)
find_package(PNG 1.6 REQUIRED)
find_package(JPEG REQUIRED)
find_path(FIRESTEEL_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_library(firesteel_xxhash INTERFACE IMPORTED)
target_include_directories(firesteel_xxhash INTERFACE ${FIRESTEEL_XXHASH_INCLUDE_DIR})
if(CLI/CLI.hpp IN_LIST headers)
  find_package(CLI11 2.1 REQUIRED)
endif()

find_path(FIRESTEEL_PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${FIRESTEEL_XLA_ROOT} ${pjrt_search})
if(NOT FIRESTEEL_PJRT_INCLUDE_DIR)
  message(FATAL_ERROR "pjrt_c_api.h was not found in FIRESTEEL_XLA_ROOT ('${FIRESTEEL_XLA_ROOT}'). "
    "Run `pip install --no-deps --target DIR xla-cpu-pjrt` and pass -DFIRESTEEL_XLA_ROOT=DIR.")
endif()
cmake_path(REPLACE_FILENAME FIRESTEEL_PJRT_INCLUDE_DIR xla_cpu_pjrt.so
  OUTPUT_VARIABLE FIRESTEEL_XLA_CPU_PLUGIN)

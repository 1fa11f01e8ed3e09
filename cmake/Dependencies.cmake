# Everything but LibTorch. None of it reaches a public header.

# Installs `what` (a part of scripts/fetch.sh) under the build folder, unless each header is found.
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

set(headers nlohmann/json.hpp zlib.h png.h jpeglib.h webp/demux.h tiffio.h utf8proc.h pcre2.h
  xxhash.h sha2.h curl/curl.h hwy/highway.h)
if(FIRESTEEL_BUILD_CLI OR FIRESTEEL_BUILD_EXAMPLES OR FIRESTEEL_BUILD_TESTS)
  list(APPEND headers CLI/CLI.hpp)
endif()
# A toolchain file or a conda build may confine searches to its root, which the wheel is not in.
set(pjrt_search PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include include CMAKE_FIND_ROOT_PATH_BOTH)

# firesteel_find_library(TARGET HEADER [LIBRARY...]), for those that CMake has no module for.
function(firesteel_find_library target header)
  string(TOUPPER ${target} prefix)
  find_path(${prefix}_INCLUDE_DIR ${header} REQUIRED)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${${prefix}_INCLUDE_DIR})
  foreach(name IN LISTS ARGN)
    string(TOUPPER FIRESTEEL_${name}_LIBRARY library)
    find_library(${library} ${name} REQUIRED)
    target_link_libraries(${target} INTERFACE ${${library}})
    list(APPEND linked_libraries ${${library}})
  endforeach()
  return(PROPAGATE linked_libraries)
endfunction()

# Where ./run unpacks it.
list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/protozero)

if(FIRESTEEL_FETCH)
  firesteel_fetch_unless_found(libraries CMAKE_PREFIX_PATH HEADERS ${headers})
  firesteel_fetch_unless_found(protozero CMAKE_PREFIX_PATH HEADERS protozero/pbf_writer.hpp)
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
find_package(TIFF 4.5 REQUIRED)
# A conda prefix hides the C library's iconv.h behind its own, whose names need its libiconv.
find_library(Iconv_LIBRARY iconv PATHS ${FIRESTEEL_TORCH_LIBRARY_DIR})
if(Iconv_LIBRARY)
  set(Iconv_IS_BUILT_IN FALSE)
  cmake_path(GET Iconv_LIBRARY PARENT_PATH iconv_folder)
  find_path(Iconv_INCLUDE_DIR iconv.h HINTS ${iconv_folder}/../include)
endif()
find_package(Iconv REQUIRED)
set(linked_libraries ${ZLIB_LIBRARY_RELEASE} ${PNG_LIBRARY_RELEASE} ${JPEG_LIBRARY_RELEASE}
  ${TIFF_LIBRARY_RELEASE} ${Iconv_LIBRARY})
firesteel_find_library(firesteel_webp webp/demux.h webpdemux webp)
firesteel_find_library(firesteel_utf8proc utf8proc.h utf8proc)
firesteel_find_library(firesteel_pcre2 pcre2.h pcre2-8)
firesteel_find_library(firesteel_xxhash xxhash.h)
firesteel_find_library(firesteel_highway hwy/highway.h)
firesteel_find_library(firesteel_protozero protozero/pbf_writer.hpp)
firesteel_find_library(firesteel_md sha2.h md)
firesteel_find_library(firesteel_curl_headers curl/curl.h)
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

add_library(firesteel SHARED)
add_library(firesteel::firesteel ALIAS firesteel)
firesteel_defaults(firesteel)
set_target_properties(firesteel PROPERTIES UNITY_BUILD_MODE GROUP)
target_link_libraries(firesteel
  PUBLIC firesteel::torch
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
if(cuda_headers)
  target_link_libraries(firesteel PRIVATE ${cuda_libraries})
endif()
target_include_directories(firesteel SYSTEM PRIVATE ${FIRESTEEL_PJRT_INCLUDE_DIR})
target_compile_definitions(firesteel PRIVATE
  FIRESTEEL_XLA_CPU_PLUGIN="${FIRESTEEL_XLA_CPU_PLUGIN}" FIRESTEEL_VERSION="${PROJECT_VERSION}")
# Not <torch/torch.h>: with torch::nn's modules precompiled, every file takes 2 s longer.
target_precompile_headers(firesteel PRIVATE <ATen/ATen.h> <filesystem> <nlohmann/json.hpp>
  <torch/library.h> <torch/nn/module.h> <torch/optim/optimizer.h>)
target_sources(firesteel PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR} FILES firesteel.h)

# Adds a folder's files to the library. HEADERS are the installed ones: the public headers, and
# those that they include.
function(firesteel_sources)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" "" "HEADERS;SOURCES")
  target_sources(firesteel PRIVATE ${ARG_SOURCES} PUBLIC FILE_SET HEADERS FILES ${ARG_HEADERS})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${ARG_SOURCES} TARGET_DIRECTORY firesteel PROPERTIES UNITY_GROUP ${group})
endfunction()

# firesteel_backend(NAME DEFINITION FOLDER...)
# Compiles NAME.cpp alone, with a back end's definition and headers.
function(firesteel_backend name definition)
  target_sources(firesteel PRIVATE ${name}.cpp)
  set(options ${ARGN})
  list(REMOVE_ITEM options ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM options PREPEND -isystem)
  set_source_files_properties(${name}.cpp TARGET_DIRECTORY firesteel PROPERTIES
    COMPILE_DEFINITIONS "${definition}" COMPILE_OPTIONS "${options}"
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# layers.txt lists the folders, and says which may include which.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers.txt)
file(STRINGS layers.txt rows REGEX "^[a-z]")
foreach(row IN LISTS rows)
  string(REGEX MATCH "^[^ ]+" folder "${row}")
  add_subdirectory(${folder})
endforeach()

# The settings that all of the project's targets share.

# Where an installed library or program finds what it links: in the tree, or else in the LibTorch
# that it was built with.
set(installed_search_path $ORIGIN/../${CMAKE_INSTALL_LIBDIR}/firesteel
  $ORIGIN/../${CMAKE_INSTALL_LIBDIR} $ORIGIN ${FIRESTEEL_TORCH_LIBRARY_DIR})

function(firesteel_defaults target)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    UNITY_BUILD ${FIRESTEEL_UNITY}
    UNITY_BUILD_BATCH_SIZE 0
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    INSTALL_RPATH "${installed_search_path}")
  # Options are set with designated initializers, which leave fields out on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
    $<$<BOOL:${FIRESTEEL_WERROR}>:-Werror>
    # gcc 12 gives the first for c10::SmallVector, and the second takes unity sources for headers.
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-subobject-linkage>"
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  # From 18 on, clang mangles the const_data_ptr<T> of older LibTorches unlike the gcc that built them.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 18
      AND FIRESTEEL_TORCH_VERSION VERSION_LESS 2.14)
    target_compile_options(${target} PRIVATE -fclang-abi-compat=17)
  endif()
  if(FIRESTEEL_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${FIRESTEEL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${FIRESTEEL_SANITIZE})
  endif()
endfunction()

# For a target that is installed. CMake would pad its search path in the build tree with empty
# entries, for which the loader searches the working folder: anyone's files, in /tmp.
function(firesteel_search_as_installed target)
  get_property(has_folder_per_type GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(NOT has_folder_per_type)
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
endfunction()

# Defines a target that only owns a precompiled header, for other targets to reuse.
function(firesteel_precompiled_header target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "HEADERS;LIBRARIES;OPTIONS")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "int main() {}\n")
  add_executable(${target} EXCLUDE_FROM_ALL ${source})
  firesteel_defaults(${target})
  target_link_libraries(${target} PRIVATE firesteel::torch ${ARG_LIBRARIES})
  target_compile_options(${target} PRIVATE ${ARG_OPTIONS})
  target_precompile_headers(${target} PRIVATE ${ARG_HEADERS})
endfunction()

# An optimized program that uses Firesteel as its users do: the command, an example, a benchmark.
function(firesteel_program target)
  if(NOT TARGET firesteel_program_pch)
    firesteel_precompiled_header(firesteel_program_pch HEADERS <torch/torch.h>)
  endif()
  add_executable(${target} ${ARGN})
  firesteel_defaults(${target})
  target_link_libraries(${target} PRIVATE firesteel::firesteel)
  target_precompile_headers(${target} REUSE_FROM firesteel_program_pch)
endfunction()

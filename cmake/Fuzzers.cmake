# Fuzzers for the file readers. They need clang, and `./run test --full` builds and runs them.

set(FIRESTEEL_FUZZ_SECONDS 20 CACHE STRING "How long each fuzzer runs as a test")
add_custom_target(fuzzers)

# firesteel_fuzzer(NAME SOURCES ... READERS ... [LIBRARIES ...] [SEEDS FOLDER...] [DICTIONARY FILE])
# Builds fuzz_NAME under ASan and UBSan from a libFuzzer entry and the reader's own sources, not the
# library, and registers a bounded run as the test fuzz.NAME. READERS are patterns of sources under
# firesteel/. SEEDS are folders of valid inputs, and are only read.
function(firesteel_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "DICTIONARY" "SOURCES;READERS;LIBRARIES;SEEDS")
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    firesteel_skipped_test(fuzz.${name} "fuzz;full" "libFuzzer needs clang")
    return()
  endif()
  set(target fuzz_${name})
  # Every reader's errors need the first four.
  foreach(pattern IN ITEMS core/console core/error core/refusal core/text ${ARG_READERS})
    file(GLOB readers ${PROJECT_SOURCE_DIR}/firesteel/${pattern}.cpp)
    if(NOT readers)
      message(FATAL_ERROR "${target} names firesteel/${pattern}.cpp, which does not exist")
    endif()
    list(APPEND ARG_SOURCES ${readers})
  endforeach()
  add_executable(${target} EXCLUDE_FROM_ALL ${ARG_SOURCES})
  firesteel_defaults(${target})
  # As one unit, so that LibTorch's headers are compiled once.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE firesteel::torch firesteel_utf8proc ${ARG_LIBRARIES})
  set(sanitize -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${target} PRIVATE -O1 -gline-tables-only ${sanitize})
  target_link_options(${target} PRIVATE ${sanitize})
  add_dependencies(fuzzers ${target})

  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  file(MAKE_DIRECTORY ${corpus})
  # The malloc limit turns an allocation sized by an unchecked header into a failure.
  set(options -max_total_time=${FIRESTEEL_FUZZ_SECONDS} -timeout=10 -malloc_limit_mb=256
    -verbosity=0 -print_final_stats=1)
  if(ARG_DICTIONARY)
    cmake_path(ABSOLUTE_PATH ARG_DICTIONARY)
    list(APPEND options -dict=${ARG_DICTIONARY})
  endif()
  firesteel_add_test(fuzz.${name} "fuzz;full" ${target} ${options} ${corpus} ${ARG_SEEDS})
endfunction()

# What the tests need in a build with FIRESTEEL_SANITIZE. Sets sanitizer_environment and
# sanitizer_filter.

# The programs of the tests that are labelled `threads`.
add_custom_target(threaded_tests)

if(NOT FIRESTEEL_SANITIZE)
  return()
endif()

# A sanitizer holds freed memory back, so resident memory says nothing there.
set(sanitizer_filter :*LeaveMemoryFlat)
set(sanitizer_environment
  UBSAN_OPTIONS=print_stacktrace=1
  LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/support/known_leaks.txt:print_suppressions=0
  # TSan cannot see how LibTorch and XLA, which it did not compile, order their own accesses.
  TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1)

# A Python that loads libfiresteel.so must load ASan first, and then the library that throws.
if(FIRESTEEL_SANITIZE MATCHES address)
  set(runtime libasan.so)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    set(runtime libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
  endif()
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${runtime}
    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND sanitizer_environment FIRESTEEL_TEST_PRELOAD=${runtime}:libstdc++.so.6)
endif()

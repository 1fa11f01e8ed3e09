cmake_minimum_required(VERSION 3.25)
project(Firesteel VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "The training library for LibTorch, on CPU, CUDA and TPU")

option(FIRESTEEL_BUILD_CLI "Build the firesteel command" ${PROJECT_IS_TOP_LEVEL})
option(FIRESTEEL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(FIRESTEEL_BUILD_TESTS "Build the tests and the benchmarks" OFF)
# Most of a file's time goes into LibTorch's headers. Turn it off for quicker rebuilds of one file.
option(FIRESTEEL_UNITY "Compile each folder as one unit" ON)
option(FIRESTEEL_WERROR "Treat compiler warnings as errors" OFF)
set(FIRESTEEL_TORCH "" CACHE PATH "A LibTorch prefix; if empty, CMAKE_PREFIX_PATH is searched")
set(FIRESTEEL_XLA_ROOT "" CACHE PATH "The unpacked xla-cpu-pjrt wheel")
set(FIRESTEEL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/FiresteelTorch.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(firesteel)
if(FIRESTEEL_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(FIRESTEEL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(FIRESTEEL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()

include(cmake/Install.cmake)

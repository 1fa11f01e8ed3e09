# Finds LibTorch in any prefix (conda-forge, the torch wheel, the zip) and defines firesteel::torch.
#
# LibTorch's own TorchConfig.cmake needs a matching CUDA toolkit and Protobuf's CMake files, and a
# program that only links LibTorch needs neither. A project that has already found Torch keeps it.
#
# Sets FIRESTEEL_TORCH_VERSION and FIRESTEEL_TORCH_LIBRARY_DIR. FIRESTEEL_TORCH, if set, is the one
# prefix searched; FIRESTEEL_TORCH_FALLBACK is searched last.

if(TARGET firesteel::torch)
  return()
endif()

if(FIRESTEEL_TORCH)
  set(_firesteel_search PATHS ${FIRESTEEL_TORCH} NO_DEFAULT_PATH CMAKE_FIND_ROOT_PATH_BOTH)
elseif(TORCH_INSTALL_PREFIX)
  set(_firesteel_search PATHS ${TORCH_INSTALL_PREFIX} NO_DEFAULT_PATH CMAKE_FIND_ROOT_PATH_BOTH)
else()
  set(_firesteel_search PATHS ${FIRESTEEL_TORCH_FALLBACK})
endif()
# `../../lib` serves a prefix given as torch.utils.cmake_prefix_path, which ends in share/cmake.
find_library(_firesteel_torch_cpu torch_cpu ${_firesteel_search}
  PATH_SUFFIXES lib lib64 torch/lib ../../../lib NO_CACHE)
if(NOT _firesteel_torch_cpu)
  message(FATAL_ERROR "Firesteel needs LibTorch 2.11 or later, and found no libtorch_cpu.so in "
    "FIRESTEEL_TORCH ('${FIRESTEEL_TORCH}') or CMAKE_PREFIX_PATH ('${CMAKE_PREFIX_PATH}'). "
    "Set one of them to the folder that holds LibTorch's lib/ and include/.")
endif()
cmake_path(NORMAL_PATH _firesteel_torch_cpu)
cmake_path(GET _firesteel_torch_cpu PARENT_PATH FIRESTEEL_TORCH_LIBRARY_DIR)
cmake_path(GET FIRESTEEL_TORCH_LIBRARY_DIR PARENT_PATH FIRESTEEL_TORCH_PREFIX)

set(_firesteel_version_header ${FIRESTEEL_TORCH_PREFIX}/include/torch/headeronly/version.h)
set(FIRESTEEL_TORCH_VERSION "older than 2.11, or has no headers")
if(EXISTS ${_firesteel_version_header})
  file(READ ${_firesteel_version_header} _firesteel_text)
  string(REGEX MATCH "\"([0-9]+\\.[0-9]+\\.[0-9]+)" _firesteel_text "${_firesteel_text}")
  set(FIRESTEEL_TORCH_VERSION ${CMAKE_MATCH_1})
endif()
if(NOT FIRESTEEL_TORCH_VERSION VERSION_GREATER_EQUAL 2.11)
  message(FATAL_ERROR "Firesteel needs LibTorch 2.11 or later; the one in "
    "${FIRESTEEL_TORCH_PREFIX} is ${FIRESTEEL_TORCH_VERSION}.")
endif()

# With C++20, CMake scans each source for modules, and fails if clang came without its scanner.
if(CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS MATCHES "NOTFOUND$")
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF CACHE BOOL "Off, since clang-scan-deps was not found")
endif()

add_library(firesteel::torch INTERFACE IMPORTED GLOBAL)
target_compile_features(firesteel::torch INTERFACE cxx_std_20)
target_include_directories(firesteel::torch INTERFACE
  ${FIRESTEEL_TORCH_PREFIX}/include ${FIRESTEEL_TORCH_PREFIX}/include/torch/csrc/api/include)
# No symbol of libtorch.so is used, but loading it is what registers the CUDA kernels.
# libstdc++ comes first, since the 2.11 wheel exports a std::filesystem::remove_all that crashes.
target_link_libraries(firesteel::torch INTERFACE
  "-Wl,--push-state,--no-as-needed,-lstdc++,${FIRESTEEL_TORCH_LIBRARY_DIR}/libtorch.so,--pop-state"
  ${_firesteel_torch_cpu} ${FIRESTEEL_TORCH_LIBRARY_DIR}/libc10.so)
# LibTorch finds its own dependencies at run time, in places that the linker does not search.
target_link_options(firesteel::torch INTERFACE LINKER:--allow-shlib-undefined)

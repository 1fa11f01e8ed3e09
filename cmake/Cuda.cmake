# Finds the headers for the two files that call CUDA: NCCL's back end, and CUDA graphs. Sets
# cuda_libraries, cuda_headers and nccl_headers, each empty if what it needs is missing.

set(FIRESTEEL_CUDA_INCLUDE_DIR "" CACHE PATH "A folder to search first for CUDA's headers")
set(cuda_libraries "")
set(cuda_headers "")
set(nccl_headers "")
if(NOT EXISTS ${FIRESTEEL_TORCH_LIBRARY_DIR}/libtorch_cuda.so)
  return()
endif()
set(cuda_libraries
  ${FIRESTEEL_TORCH_LIBRARY_DIR}/libtorch_cuda.so ${FIRESTEEL_TORCH_LIBRARY_DIR}/libc10_cuda.so)

# Beside the torch wheel only triton has crt/. Its other headers may be of another CUDA, so it comes
# after NVIDIA's wheels.
file(GLOB nvidia_wheels ${FIRESTEEL_TORCH_PREFIX}/../nvidia/*/include)
set(cuda_search
  HINTS ${FIRESTEEL_CUDA_INCLUDE_DIR} ${FIRESTEEL_TORCH_PREFIX} ${nvidia_wheels}
    ${FIRESTEEL_TORCH_PREFIX}/../triton/backends/nvidia
    ${PROJECT_SOURCE_DIR}/.deps/cccl/nvidia/cu13 ${PROJECT_BINARY_DIR}/deps/cccl/nvidia/cu13
  PATHS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)

# Appends the folder of each header to `folders`. If one is missing, it empties it and warns.
function(firesteel_find_cuda_headers folders consequence)
  set(found ${${folders}})
  foreach(header IN LISTS ARGN)
    unset(folder)
    find_path(folder ${header} ${cuda_search} NO_CACHE)
    if(NOT folder AND header STREQUAL "nv/target" AND FIRESTEEL_FETCH)
      execute_process(
        COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/fetch.sh cccl ${PROJECT_BINARY_DIR}/deps)
      find_path(folder ${header} ${cuda_search} NO_CACHE)
    endif()
    if(NOT folder)
      message(WARNING "Firesteel found no ${header}, so ${consequence}. "
        "Set FIRESTEEL_CUDA_INCLUDE_DIR to its folder.")
      set(${folders} "" PARENT_SCOPE)
      return()
    endif()
    list(APPEND found ${folder})
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${folders} ${found} PARENT_SCOPE)
endfunction()

firesteel_find_cuda_headers(cuda_headers "CUDA steps run uncaptured, and without NCCL"
  cuda_runtime.h crt/host_defines.h cusparse.h cublas_v2.h nv/target)
if(cuda_headers)
  set(nccl_headers ${cuda_headers})
  firesteel_find_cuda_headers(nccl_headers "CUDA tensors travel through Gloo, and not NCCL" nccl.h)
endif()

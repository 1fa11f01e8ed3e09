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

# Appends the folder of each header to `folders`, or empties it if one is missing.
function(firesteel_find_cuda_headers folders)
  # Beside the torch wheel only triton has crt/. The rest of its headers may be of an older CUDA,
  # so it comes last.
  file(GLOB wheels ${FIRESTEEL_TORCH_PREFIX}/../nvidia/*/include)
  list(APPEND wheels ${FIRESTEEL_TORCH_PREFIX}/../triton/backends/nvidia/include)
  set(found ${${folders}})
  foreach(header IN LISTS ARGN)
    unset(folder)
    find_path(folder ${header} NO_CACHE
      HINTS ${FIRESTEEL_CUDA_INCLUDE_DIR} ${FIRESTEEL_TORCH_PREFIX} ${wheels}
      PATHS ENV CUDA_HOME /usr/local/cuda
      PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
    if(NOT folder)
      message(STATUS "Firesteel: found no ${header}; see FIRESTEEL_CUDA_INCLUDE_DIR")
      set(${folders} "" PARENT_SCOPE)
      return()
    endif()
    list(APPEND found ${folder})
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${folders} ${found} PARENT_SCOPE)
endfunction()

firesteel_find_cuda_headers(cuda_headers cuda_runtime.h crt/host_defines.h)
if(cuda_headers)
  set(nccl_headers ${cuda_headers})
  firesteel_find_cuda_headers(nccl_headers nccl.h cusparse.h cublas_v2.h)
else()
  message(STATUS "Firesteel: CUDA steps will run uncaptured")
endif()
if(NOT nccl_headers)
  message(STATUS "Firesteel: CUDA tensors will travel through Gloo")
endif()

# CUDA graphs are the one part of Firesteel that needs CUDA's headers. Beside the torch wheel, only
# the triton wheel has all of them.
set(cuda_replay no_cuda_replay.cpp)
if(EXISTS ${FIRESTEEL_TORCH_LIBRARY_DIR}/libtorch_cuda.so)
  find_path(FIRESTEEL_CUDA_INCLUDE_DIR crt/host_defines.h
    HINTS ${FIRESTEEL_TORCH_LIBRARY_DIR}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux
      ${FIRESTEEL_TORCH_LIBRARY_DIR}/../../triton/backends/nvidia
    PATHS ENV CUDA_HOME /usr/local/cuda
    PATH_SUFFIXES include
    DOC "The folder of cuda_runtime.h, or OFF to build without CUDA graphs")
  if(FIRESTEEL_CUDA_INCLUDE_DIR)
    set(cuda_replay "")
    # For this file alone: NCCL's may take its headers from another version of CUDA.
    firesteel_backend(cuda_replay "" ${FIRESTEEL_CUDA_INCLUDE_DIR})
    target_link_libraries(firesteel PRIVATE
      ${FIRESTEEL_TORCH_LIBRARY_DIR}/libtorch_cuda.so ${FIRESTEEL_TORCH_LIBRARY_DIR}/libc10_cuda.so)
  else()
    message(STATUS "Firesteel: FIRESTEEL_CUDA_INCLUDE_DIR was not found, so CUDA steps run uncaptured")
  endif()
endif()

firesteel_sources(
  SOURCES
    capturer.cpp checking.cpp cpu_replay.cpp lowering.cpp memory_plan.cpp model_watch.cpp
    ${cuda_replay}
    rules_copy.cpp rules_elementwise.cpp rules_image.cpp rules_matrix.cpp rules_rows.cpp
    storages.cpp tape.cpp trace.cpp undo.cpp)

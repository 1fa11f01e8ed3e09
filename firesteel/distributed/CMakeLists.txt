firesteel_sources(
  HEADERS batch_weight.h collectives.h launch.h one_rank.h ranks.h
  SOURCES
    batch_weight.cpp channel.cpp child_process.cpp collectives.cpp gradient_hooks.cpp launch.cpp
    one_rank.cpp ranks.cpp reducer.cpp replicated_model.cpp store.cpp sync_batch_norm.cpp
    value_codec.cpp watchdog.cpp world.cpp)

# LibTorch holds Gloo's code, and its headers include Gloo's, which it does not ship.
option(FIRESTEEL_GLOO "Train on several processes, if Gloo's headers are found" ON)
find_path(FIRESTEEL_GLOO_INCLUDE_DIR gloo/rendezvous/store.h
  HINTS ${FIRESTEEL_TORCH_PREFIX}/include ${PROJECT_SOURCE_DIR}/.deps/gloo/include)
if(FIRESTEEL_GLOO AND FIRESTEEL_GLOO_INCLUDE_DIR)
  firesteel_backend(gloo USE_C10D_GLOO ${FIRESTEEL_GLOO_INCLUDE_DIR})
  set_property(GLOBAL PROPERTY FIRESTEEL_HAS_GLOO ON)
else()
  message(STATUS "Without Gloo's headers (Debian's libgloo-dev), Firesteel trains in one process")
  firesteel_sources(SOURCES no_gloo.cpp)
endif()

# The headers of CUDA and NCCL lie beside a torch wheel, or in a toolkit.
set(torch_cuda ${FIRESTEEL_TORCH_LIBRARY_DIR}/libtorch_cuda.so)
set(headers "")
if(EXISTS ${torch_cuda})
  file(GLOB wheels ${FIRESTEEL_TORCH_PREFIX}/../nvidia/*/include
    ${FIRESTEEL_TORCH_PREFIX}/../triton/backends/nvidia/include)
  foreach(header IN ITEMS nccl.h cuda_runtime.h cusparse.h cublas_v2.h crt/host_defines.h)
    string(MAKE_C_IDENTIFIER FIRESTEEL_${header}_DIR found)
    string(TOUPPER ${found} found)
    find_path(${found} ${header} HINTS ${wheels}
      PATHS $ENV{CUDA_HOME} /usr/local/cuda PATH_SUFFIXES include targets/x86_64-linux/include)
    list(APPEND headers ${${found}})
  endforeach()
  list(REMOVE_DUPLICATES headers)
endif()
if(headers AND NOT headers MATCHES NOTFOUND)
  firesteel_backend(nccl USE_C10D_NCCL ${headers})
  target_link_libraries(firesteel PRIVATE ${torch_cuda} ${FIRESTEEL_TORCH_LIBRARY_DIR}/libc10_cuda.so)
else()
  if(headers)
    message(STATUS "Without the headers of CUDA and NCCL, CUDA tensors travel through Gloo")
  endif()
  firesteel_sources(SOURCES no_nccl.cpp)
endif()

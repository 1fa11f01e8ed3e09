firesteel_sources(SOURCES closing.cpp)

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

if(nccl_headers)
  firesteel_backend(nccl USE_C10D_NCCL ${nccl_headers})
else()
  firesteel_sources(SOURCES no_nccl.cpp)
endif()

firesteel_sources(
  SOURCES backend.cpp)

if(cuda_headers)
  firesteel_backend(replayer "" ${cuda_headers})
else()
  firesteel_sources(SOURCES no_replayer.cpp)
endif()

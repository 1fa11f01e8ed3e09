firesteel_sources(
  SOURCES backend.cpp graph_replay.cpp recurrent.cpp replayer.cpp)

if(cuda_headers)
  firesteel_backend(graph_stream "" ${cuda_headers})
else()
  firesteel_sources(SOURCES no_replayer.cpp)
endif()

firesteel_sources(
  SOURCES capturer.cpp checking.cpp cpu_replay.cpp lowering.cpp memory_plan.cpp model_watch.cpp
    rules_copy.cpp rules_elementwise.cpp rules_image.cpp rules_matrix.cpp rules_rows.cpp
    storages.cpp tape.cpp trace.cpp undo.cpp)

if(cuda_headers)
  firesteel_backend(cuda_replay "" ${cuda_headers})
else()
  firesteel_sources(SOURCES no_cuda_replay.cpp)
endif()

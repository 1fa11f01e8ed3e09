firesteel_sources(
  SOURCES
    capturer.cpp checking.cpp cpu_replay.cpp lowering.cpp memory_plan.cpp model_watch.cpp
    no_cuda_replay.cpp
    rules_copy.cpp rules_elementwise.cpp rules_image.cpp rules_matrix.cpp rules_rows.cpp
    storages.cpp tape.cpp trace.cpp undo.cpp)

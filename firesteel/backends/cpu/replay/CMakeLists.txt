firesteel_sources(
  SOURCES call.cpp followers.cpp formula_call.cpp lowering.cpp memory_plan.cpp replayer.cpp
    rules_copy.cpp rules_elementwise.cpp rules_matrix.cpp rules_norms.cpp rules_reductions.cpp
    rules_update.cpp)

firesteel_sources(
  SOURCES gradient_hooks.cpp reducer.cpp replicated_model.cpp sync_batch_norm.cpp)

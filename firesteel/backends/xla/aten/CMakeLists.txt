firesteel_sources(
  SOURCES arguments.cpp attention.cpp autocast.cpp autograd_threads.cpp base_ops.cpp draft.cpp fallback.cpp
    guard.cpp hints.cpp kernel.cpp registry.cpp step_ends.cpp storage.cpp transfer.cpp)

firesteel_sources(
  SOURCES arguments.cpp attention.cpp autocast.cpp autograd_threads.cpp base_ops.cpp fallback.cpp
    guard.cpp kernel.cpp recorder.cpp registry.cpp replay.cpp storage.cpp transfer.cpp)

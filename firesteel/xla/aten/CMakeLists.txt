firesteel_sources(SOURCES
  arguments.cpp autocast.cpp base_ops.cpp fallback.cpp guard.cpp kernel.cpp recorder.cpp
  replay.cpp registry.cpp
  storage.cpp transfer.cpp)

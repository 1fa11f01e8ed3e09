firesteel_sources(
  HEADERS device.h
  SOURCES device.cpp host_memory.cpp xla_activity.cpp)

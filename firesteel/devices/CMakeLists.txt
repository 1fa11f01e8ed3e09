firesteel_sources(
  HEADERS device.h properties.h
  SOURCES activity.cpp backend.cpp device.cpp host_memory.cpp properties.cpp)

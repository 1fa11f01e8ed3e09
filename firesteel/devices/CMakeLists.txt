firesteel_sources(
  HEADERS device.h properties.h
  SOURCES activity.cpp backend.cpp device.cpp gpus.cpp host_memory.cpp properties.cpp)

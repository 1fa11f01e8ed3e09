firesteel_sources(
  HEADERS device.h properties.h replicas.h
  SOURCES backend.cpp device.cpp host_memory.cpp properties.cpp replicas.cpp)

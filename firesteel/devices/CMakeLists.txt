firesteel_sources(
  HEADERS device.h properties.h replicas.h
  SOURCES device.cpp host_memory.cpp plan_files.cpp properties.cpp replicas.cpp tpu_generations.cpp
    tpu_host.cpp xla_activity.cpp)

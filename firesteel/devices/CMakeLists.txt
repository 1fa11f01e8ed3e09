firesteel_sources(
  HEADERS device.h plan.h properties.h replicas.h
  SOURCES cuda_info.cpp device.cpp host_memory.cpp plan.cpp plan_files.cpp properties.cpp
    replicas.cpp tpu_generations.cpp tpu_host.cpp xla_activity.cpp)

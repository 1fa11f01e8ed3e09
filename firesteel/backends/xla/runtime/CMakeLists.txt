firesteel_sources(
  SOURCES buffer.cpp cell.cpp client.cpp compiler.cpp constants_check.cpp
    device_properties.cpp disk_cache.cpp driver.cpp
    executor.cpp faults.cpp linearization.cpp program_text.cpp recompiles.cpp replicas.cpp
    uploads.cpp)

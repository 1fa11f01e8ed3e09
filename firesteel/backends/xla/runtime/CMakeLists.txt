firesteel_sources(
  SOURCES activity.cpp plan_files.cpp buffer.cpp cell.cpp client.cpp compiler.cpp disk_cache.cpp executor.cpp faults.cpp
    linearization.cpp program_text.cpp recompiles.cpp replicas.cpp step_recorder.cpp
    tpu_properties.cpp)

firesteel_sources(
  SOURCES backend.cpp hosts.cpp replicas.cpp report.cpp target_compiler.cpp)

add_subdirectory(aten)
add_subdirectory(gpu)
add_subdirectory(lazy)
add_subdirectory(ops)
add_subdirectory(pjrt)
add_subdirectory(planning)
add_subdirectory(replay)
add_subdirectory(runtime)
add_subdirectory(stablehlo)
add_subdirectory(tpu)

firesteel_sources(
  HEADERS api.h error.h stateful.h supervised_output.h value.h
  SOURCES durable_file.cpp error.cpp step_boundary.cpp value.cpp)

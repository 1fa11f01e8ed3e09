firesteel_sources(
  HEADERS api.h error.h stateful.h supervised_output.h value.h
  SOURCES error.cpp step_boundary.cpp value.cpp)

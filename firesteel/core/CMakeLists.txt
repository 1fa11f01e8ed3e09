firesteel_sources(
  HEADERS api.h error.h file_error.h planning.h stateful.h supervised_output.h value.h
  SOURCES
    command_line.cpp durable_file.cpp error.cpp host_tensor.cpp input_file.cpp placement.cpp
    planning.cpp step_boundary.cpp value.cpp)

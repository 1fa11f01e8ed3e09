firesteel_sources(
  HEADERS api.h error.h file_error.h goal.h planning.h stateful.h supervised_output.h value.h
  SOURCES at_exit.cpp command_line.cpp digest.cpp durable_file.cpp error.cpp host_tensor.cpp
    input_file.cpp operator_watch.cpp placement.cpp planning.cpp same_value.cpp step_boundary.cpp
    tensor_watch.cpp value.cpp)

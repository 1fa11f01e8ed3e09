firesteel_sources(
  HEADERS api.h error.h file_error.h goal.h planning.h stateful.h supervised_output.h value.h
  SOURCES at_exit.cpp command_line.cpp console.cpp digest.cpp durable_file.cpp error.cpp
    file_lock.cpp forks.cpp host_tensor.cpp input_file.cpp lock_claim.cpp launcher.cpp operator_watch.cpp
    placement.cpp planning.cpp same_value.cpp step_boundary.cpp
    tensor_watch.cpp text.cpp value.cpp)
target_link_libraries(firesteel PRIVATE firesteel_utf8proc)

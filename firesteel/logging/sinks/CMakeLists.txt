firesteel_sources(
  SOURCES held_file.cpp log_owner.cpp sink_thread.cpp task_queue.cpp)

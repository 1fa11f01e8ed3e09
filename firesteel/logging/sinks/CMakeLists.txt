firesteel_sources(
  SOURCES csv_format.cpp event_file.cpp held_file.cpp json_format.cpp log_file.cpp log_owner.cpp
    png.cpp sink_thread.cpp task_queue.cpp)

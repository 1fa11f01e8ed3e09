firesteel_sources(
  HEADERS csv_logger.h html_report.h json_lines_logger.h line_logger.h log_handlers.h log_sink.h
    logger.h mlflow_logger.h output.h progress_bar.h tensorboard_logger.h timeline.h
  SOURCES csv_logger.cpp entries.cpp html_report.cpp image_spill.cpp json_lines_logger.cpp
    line_logger.cpp log_handlers.cpp logger.cpp logger_core.cpp logger_core_values.cpp
    mlflow_logger.cpp progress_bar.cpp progress_layout.cpp
    series_names.cpp sink_worker.cpp tensorboard_logger.cpp terminal.cpp
    text.cpp time_split.cpp timeline.cpp trace.cpp values.cpp sinks/csv_format.cpp
    sinks/event_file.cpp sinks/held_file.cpp sinks/json_format.cpp sinks/log_file.cpp
    sinks/log_owner.cpp sinks/png.cpp sinks/protobuf.cpp sinks/sink_thread.cpp sinks/task_queue.cpp)

add_subdirectory(mlflow)
add_subdirectory(report)

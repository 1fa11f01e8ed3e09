firesteel_sources(
  HEADERS csv_logger.h html_report.h json_lines_logger.h log_handlers.h logger.h
    tensorboard_logger.h
  SOURCES csv_logger.cpp html_report.cpp json_lines_logger.cpp log_handlers.cpp logger.cpp
    logger_core.cpp logger_core_values.cpp sink_worker.cpp tensorboard_logger.cpp time_split.cpp)

add_subdirectory(mlflow)
add_subdirectory(progress)
add_subdirectory(records)
add_subdirectory(report)
add_subdirectory(sinks)
add_subdirectory(timeline)

firesteel_sources(
  HEADERS csv_logger.h html_report.h json_lines_logger.h line_logger.h log_handlers.h log_sink.h
    logger.h mlflow_logger.h output.h progress_bar.h tensorboard_logger.h timeline.h
  SOURCES csv_logger.cpp entries.cpp html_report.cpp image_spill.cpp json_lines_logger.cpp
    line_logger.cpp log_handlers.cpp logger.cpp logger_core.cpp mlflow_logger.cpp progress_bar.cpp
    progress_layout.cpp series_names.cpp sink_worker.cpp tensorboard_logger.cpp terminal.cpp
    text.cpp time_split.cpp timeline.cpp trace.cpp values.cpp mlflow/client.cpp mlflow/http.cpp
    mlflow/run.cpp mlflow/server.cpp report/curve.cpp report/run_summary.cpp sinks/csv_format.cpp
    sinks/event_file.cpp sinks/json_format.cpp sinks/log_file.cpp sinks/log_owner.cpp sinks/png.cpp
    sinks/protobuf.cpp)

# The report's style and scripts are compiled in.
set(report_scripts report/elements.js report/chart.js report/panels.js report/page.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/style.css ${report_scripts})
file(READ report/style.css report_style)
set(report_script "")
foreach(script IN LISTS report_scripts)
  file(READ ${script} text)
  string(APPEND report_script "${text}\n")
endforeach()
configure_file(report/report_assets.h.in report_assets.h @ONLY)
set_source_files_properties(report/run_summary.cpp TARGET_DIRECTORY firesteel
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

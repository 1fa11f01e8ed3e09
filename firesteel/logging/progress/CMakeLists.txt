firesteel_sources(
  HEADERS line_logger.h progress_bar.h
  SOURCES line_logger.cpp progress_bar.cpp progress_layout.cpp)

firesteel_sources(
  HEADERS output_value.h score.h
  SOURCES follow.cpp score.cpp scoring.cpp step_audit.cpp)

firesteel_sources(
  HEADERS mlflow_logger.h
  SOURCES answers.cpp client.cpp files.cpp mlflow_logger.cpp run.cpp server.cpp)

firesteel_sources(
  SOURCES function_replay.cpp replayer.cpp)

firesteel_sources(
  SOURCES operator_watch.cpp tensor_watch.cpp)

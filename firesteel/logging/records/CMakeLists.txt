firesteel_sources(
  HEADERS log_sink.h output.h
  SOURCES entries.cpp image_spill.cpp series_names.cpp values.cpp)

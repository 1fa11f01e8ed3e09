firesteel_sources(
  HEADERS optimizer_state.h
  SOURCES optimizer_archive.cpp optimizer_fields.cpp optimizer_state.cpp)

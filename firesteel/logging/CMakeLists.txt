firesteel_sources(
  HEADERS output.h progress_bar.h
  SOURCES progress_bar.cpp progress_layout.cpp terminal.cpp text.cpp values.cpp)

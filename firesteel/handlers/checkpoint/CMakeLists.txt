firesteel_sources(
  HEADERS checkpoint.h resume.h stop_on_signal.h write_options.h
  SOURCES checkpoint.cpp file_names.cpp first_save.cpp inventory.cpp resume.cpp resumed_weights.cpp
    series.cpp stop_on_signal.cpp unsaved.cpp)

firesteel_sources(
  HEADERS autocast.h grad_scaler.h
  SOURCES autocast.cpp grad_scaler.cpp guarded_step.cpp)

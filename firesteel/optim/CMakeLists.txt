firesteel_sources(
  HEADERS accumulator.h clip.h fused.h optimizer_ref.h
  SOURCES accumulator.cpp clip.cpp fused.cpp gradients.cpp optimizer_ref.cpp)

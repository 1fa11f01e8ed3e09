firesteel_sources(
  HEADERS accumulator.h auto_optim.h clip.h fused.h optimizer_ref.h
  SOURCES accumulator.cpp auto_optim.cpp clip.cpp fused.cpp gradients.cpp optimizer_ref.cpp)

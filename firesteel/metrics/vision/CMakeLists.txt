firesteel_sources(
  HEADERS detection.h generative.h image_quality.h
  SOURCES box_matching.cpp detection.cpp generative.cpp image_quality.cpp)

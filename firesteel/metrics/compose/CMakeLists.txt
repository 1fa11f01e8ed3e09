firesteel_sources(
  HEADERS accumulation.h lambda.h
  SOURCES accumulation.cpp lambda.cpp)

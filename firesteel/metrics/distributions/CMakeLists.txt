firesteel_sources(
  HEADERS clustering.h entropy.h kernels.h
  SOURCES clustering.cpp entropy.cpp kernels.cpp)

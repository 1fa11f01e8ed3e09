firesteel_sources(
  HEADERS correlation.h deviations.h errors.h
  SOURCES correlation.cpp deviations.cpp errors.cpp)

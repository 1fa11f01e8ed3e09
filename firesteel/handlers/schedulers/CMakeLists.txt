firesteel_sources(
  HEADERS combine.h cyclical.h decay.h param.h scheduler.h
  SOURCES combine.cpp cyclical.cpp decay.cpp param.cpp schedule.cpp scheduler.cpp)

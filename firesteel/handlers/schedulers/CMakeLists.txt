firesteel_sources(
  HEADERS batch_size.h combine.h cyclical.h decay.h libtorch.h param.h plateau.h scheduler.h state.h
  SOURCES batch_size.cpp combine.cpp cyclical.cpp decay.cpp libtorch.cpp param.cpp plateau.cpp
    progress.cpp schedule.cpp scheduler.cpp)

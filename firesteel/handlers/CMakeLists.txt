firesteel_sources(
  HEADERS device_info.h early_stopping.h ema.h lr_finder.h output_store.h terminate_on_nan.h
    time_profilers.h timing.h weight_snapshots.h
  SOURCES device_info.cpp early_stopping.cpp ema.cpp lr_finder.cpp output_store.cpp
    terminate_on_nan.cpp time_profilers.cpp timing.cpp weight_snapshots.cpp)

add_subdirectory(checkpoint)
add_subdirectory(schedulers)
add_subdirectory(subjects)

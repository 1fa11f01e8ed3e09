firesteel_sources(
  SOURCES capturer.cpp capturer_recording.cpp checking.cpp model_watch.cpp recheck_schedule.cpp recorded_step.cpp
    shape_budget.cpp step_body.cpp)

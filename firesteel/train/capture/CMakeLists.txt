firesteel_sources(
  SOURCES capturer.cpp capturer_recording.cpp checking.cpp forward_capturer.cpp
    forward_recording.cpp model_watch.cpp recheck_schedule.cpp recorded_step.cpp shape_budget.cpp
    step_body.cpp step_inputs.cpp)

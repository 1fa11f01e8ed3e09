firesteel_sources(
  HEADERS activation_checkpoint.h auto_model.h evaluation_core.h evaluator.h predictor.h
    step_count.h tbptt.h trainer.h training_core.h
  SOURCES activation_checkpoint.cpp auto_model.cpp callable_state.cpp data_parallel.cpp
    evaluation_core.cpp predictor.cpp step_count.cpp tbptt.cpp tracking.cpp training_core.cpp training_update.cpp
    weight_check.cpp)

add_subdirectory(capture)
add_subdirectory(forward)

firesteel_sources(
  HEADERS accumulator.h auto_optim.h clip.h count.h fused.h loss_reader.h optimizer_ref.h
    wide_weights.h
  SOURCES accumulator.cpp accumulator_state.cpp auto_optim.cpp clip.cpp fused.cpp
    fused_update.cpp fused_update_calls.cpp gradients.cpp
    loss_reader.cpp loss_watch.cpp open_window.cpp optimizer_ref.cpp ties.cpp wide_weights.cpp)

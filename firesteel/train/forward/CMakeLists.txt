firesteel_sources(
  HEADERS batch.h callables.h convert_tensor.h fixed_model.h forward.h misfit.h model_view.h
    named_outputs.h options.h outline.h parts.h settings.h
  SOURCES channels_last.cpp mode_watch.cpp model_view.cpp named_outputs.cpp parts.cpp settings.cpp
    thread_limit.cpp)

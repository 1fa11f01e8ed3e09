firesteel_sources(
  HEADERS batch.h callables.h convert_tensor.h fixed_model.h forward.h misfit.h model_view.h
    named_outputs.h options.h outline.h parts.h settings.h
  SOURCES model_view.cpp named_outputs.cpp parts.cpp settings.cpp)

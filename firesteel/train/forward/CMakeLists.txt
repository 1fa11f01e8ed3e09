firesteel_sources(
  HEADERS convert_tensor.h forward.h model_view.h options.h outline.h parts.h settings.h
  SOURCES model_view.cpp parts.cpp settings.cpp)

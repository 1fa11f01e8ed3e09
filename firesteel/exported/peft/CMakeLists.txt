firesteel_sources(
  HEADERS adapter.h
  SOURCES adapter.cpp adapter_config.cpp base_model.cpp lora_layers.cpp lora_scaling.cpp)

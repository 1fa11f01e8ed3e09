firesteel_sources(
  HEADERS exported_layer.h exported_module.h
  SOURCES adapter_origin.cpp exported_call.cpp exported_module.cpp exported_programs.cpp)

add_subdirectory(peft)

firesteel_sources(
  HEADERS export_call.h export_model.h export_options.h
  SOURCES copied_model.cpp export_model.cpp port_names.cpp script_call.cpp
    traced_layers.cpp traced_model.cpp)

add_subdirectory(sizes)
add_subdirectory(trace)

firesteel_sources(
  SOURCES graph_message.cpp guards.cpp messages.cpp node_plan.cpp onnx_file.cpp scalar_rules.cpp
    translation.cpp)

add_subdirectory(builder)
add_subdirectory(layers)
add_subdirectory(math)
add_subdirectory(shapes)

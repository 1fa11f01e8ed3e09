firesteel_sources(
  SOURCES argument_json.cpp body_json.cpp call_form.cpp example_file.cpp guard_code.cpp
    module_stack.cpp program_json.cpp pt2_writer.cpp python_names.cpp size_json.cpp
    weight_store.cpp)

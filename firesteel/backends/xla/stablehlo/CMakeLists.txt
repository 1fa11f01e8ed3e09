firesteel_sources(
  SOURCES op_form.cpp types.cpp writer.cpp)

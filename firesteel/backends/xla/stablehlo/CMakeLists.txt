firesteel_sources(
  SOURCES op_form.cpp padding.cpp types.cpp writer.cpp)

firesteel_sources(
  HEADERS module_state.h transient_buffers.h weights.h
  SOURCES find_weights.cpp module_parts.cpp module_state.cpp narrowing.cpp tensor_load.cpp
    weights.cpp)

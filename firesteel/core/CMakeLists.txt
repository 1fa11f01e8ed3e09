firesteel_sources(
  HEADERS api.h error.h goal.h planning.h stateful.h supervised_output.h value.h
  SOURCES console.cpp error.cpp planning.cpp refusal.cpp text.cpp thread_state.cpp value.cpp)

target_link_libraries(firesteel PRIVATE firesteel_utf8proc)

add_subdirectory(tensors)

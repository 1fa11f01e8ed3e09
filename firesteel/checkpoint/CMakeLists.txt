firesteel_sources(
  HEADERS checkpoint_file.h freeze.h module_state.h optimizer_state.h random_state.h
    saved_objects.h saver.h weights.h
  SOURCES beginnings.cpp checkpoint_file.cpp checksum.cpp diverged.cpp find_weights.cpp freeze.cpp
    module_parts.cpp module_state.cpp narrowing.cpp optimizer_archive.cpp
    optimizer_fields.cpp optimizer_state.cpp random_state.cpp rank_states.cpp
    safetensors_reader.cpp safetensors_writer.cpp saved_objects.cpp saver.cpp snapshot.cpp
    state_codec.cpp state_layout.cpp tensor_load.cpp tracked_objects.cpp weights.cpp)
target_link_libraries(firesteel PRIVATE firesteel_xxhash)

firesteel_sources(
  HEADERS freeze.h random_state.h saved_objects.h saver.h
  SOURCES beginnings.cpp diverged.cpp freeze.cpp frozen_folder.cpp frozen_tensors.cpp
    random_state.cpp rank_states.cpp saved_objects.cpp saver.cpp snapshot.cpp tracked_objects.cpp)

add_subdirectory(file)
add_subdirectory(modules)
add_subdirectory(optimizers)

firesteel_sources(SOURCES compiled_loop.cpp nest.cpp norms.cpp scheduler.cpp sketch.cpp tuned_norms.cpp view.cpp)

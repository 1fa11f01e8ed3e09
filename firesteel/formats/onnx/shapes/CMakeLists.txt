firesteel_sources(SOURCES diagonals.cpp factories.cpp parts.cpp random.cpp views.cpp)

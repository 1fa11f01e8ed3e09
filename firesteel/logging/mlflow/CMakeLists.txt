firesteel_sources(SOURCES answers.cpp client.cpp files.cpp run.cpp server.cpp)

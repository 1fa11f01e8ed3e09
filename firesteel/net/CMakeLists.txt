firesteel_sources(HEADERS hub.h SOURCES curl.cpp hub.cpp)

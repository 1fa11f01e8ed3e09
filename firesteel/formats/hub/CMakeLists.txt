firesteel_sources(
  HEADERS hub.h
  SOURCES answers.cpp blob.cpp cache.cpp client.cpp hub.cpp settings.cpp)

target_link_libraries(firesteel PRIVATE firesteel_md)

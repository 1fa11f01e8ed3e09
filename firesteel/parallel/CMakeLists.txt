firesteel_sources(
  HEADERS sharing.h
  SOURCES choose_sharing.cpp rank_sharing.cpp replica_sharing.cpp)

add_subdirectory(ranks)

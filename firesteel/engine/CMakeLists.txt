firesteel_sources(
  HEADERS engine.h engine_base.h events.h source.h state.h
  SOURCES cursor.cpp dispatcher.cpp engine_base.cpp events.cpp loop.cpp loop_hosts.cpp loop_ranks.cpp
    loop_setup.cpp tracker.cpp)

add_subdirectory(saving)

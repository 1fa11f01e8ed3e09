firesteel_sources(
  SOURCES fixed_modes.cpp flat_regions.cpp functional.cpp plain_calls.cpp pruning.cpp
    shared_memory.cpp)

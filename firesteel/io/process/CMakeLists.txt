firesteel_sources(
  SOURCES at_exit.cpp child_process.cpp command_line.cpp forks.cpp private_descriptor.cpp)

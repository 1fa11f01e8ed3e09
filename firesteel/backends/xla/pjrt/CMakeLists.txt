firesteel_sources(
  SOURCES analysis.cpp buffer.cpp client.cpp compile_options.cpp cuda_plugin.cpp description.cpp
    discovery.cpp executable.cpp libtpu.cpp plugin.cpp topology.cpp)

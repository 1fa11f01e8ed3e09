firesteel_sources(
  HEADERS passes.h random.h sampler.h tensor_loader.h
  SOURCES passes.cpp random.cpp sampler.cpp tensor_loader.cpp)

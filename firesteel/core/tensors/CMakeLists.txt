firesteel_sources(
  SOURCES digest.cpp host_tensor.cpp same_value.cpp)

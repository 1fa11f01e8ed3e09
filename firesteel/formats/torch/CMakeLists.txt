firesteel_sources(
  SOURCES pickle.cpp torch_file.cpp torch_pickle.cpp torch_tensors.cpp)

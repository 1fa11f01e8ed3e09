firesteel_sources(
  SOURCES json.cpp memory.cpp pickle.cpp torch_file.cpp torch_pickle.cpp torch_tensors.cpp zip.cpp)

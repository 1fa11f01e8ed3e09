firesteel_test(data THREADS SOURCES
  data_loader_test.cpp huge_loader_test.cpp own_files_test.cpp replay_buffer_test.cpp
  tensor_loader_test.cpp transforms_test.cpp)

firesteel_test(data SOURCES tensor_loader_test.cpp)

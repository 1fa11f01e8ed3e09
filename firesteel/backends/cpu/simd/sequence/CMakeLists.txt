firesteel_kernels(attention.cpp sequence.cpp softmax.cpp)

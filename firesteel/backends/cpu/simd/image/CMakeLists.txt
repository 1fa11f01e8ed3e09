firesteel_kernels(convolution.cpp image.cpp pooling.cpp)

firesteel_kernels(convolution.cpp depthwise.cpp direct.cpp division.cpp image.cpp indexed_product.cpp
  layout.cpp pooling.cpp resampling.cpp scatter.cpp weight_sums.cpp winograd.cpp winograd_gradient.cpp)

firesteel_kernels(folds.cpp loop.cpp operations.cpp tiles.cpp)

firesteel_sources(SOURCES convolution.cpp launcher.cpp max_pooling.cpp resampling.cpp tuned_convolution.cpp)

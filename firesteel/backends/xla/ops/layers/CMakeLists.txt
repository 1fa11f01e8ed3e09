firesteel_sources(
  SOURCES activations.cpp convolutions.cpp ctc.cpp embeddings.cpp grid_sampling.cpp losses.cpp
    normalization.cpp pooling.cpp resampling.cpp)

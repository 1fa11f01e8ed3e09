firesteel_sources(SOURCES
  activations.cpp all.cpp arithmetic.cpp axis_map.cpp common.cpp comparisons.cpp convolutions.cpp
  ctc.cpp distances.cpp distributions.cpp embeddings.cpp factories.cpp fourier.cpp
  grid_sampling.cpp indexing.cpp layout.cpp losses.cpp matrices.cpp noise.cpp normalization.cpp
  optimizers.cpp pooling.cpp positions.cpp random.cpp reductions.cpp resampling.cpp sorting.cpp
  special.cpp unary.cpp)

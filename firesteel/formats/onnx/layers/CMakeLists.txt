firesteel_sources(SOURCES activations.cpp attention.cpp convolutions.cpp ctc.cpp dropouts.cpp
  embeddings.cpp layer_parts.cpp layer_rules.cpp linear.cpp losses.cpp normalization.cpp pixels.cpp
  pooling.cpp recurrent.cpp resizing.cpp)

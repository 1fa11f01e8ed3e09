firesteel_sources(SOURCES byte_alphabet.cpp character_map.cpp decoder.cpp normalizer.cpp
  pre_tokenizer.cpp)

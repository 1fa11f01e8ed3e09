firesteel_sources(SOURCES bpe.cpp model.cpp unigram.cpp vocabulary.cpp word_piece.cpp)

#pragma once

#include "firesteel/formats/tokenizer/models/vocabulary.h"

namespace firesteel::detail::tokenizer {

/// The third stage: it appends the ids of one word, which is not empty.
using WordEncoder = std::function<void(std::string_view word, TokenIds& ids)>;

// Each of these fills `table`, which must outlive the result.

/// From the part `model` of a file, of any type.
WordEncoder read_word_encoder(JsonSection& file, TokenTable& table);
WordEncoder read_bpe(JsonSection& model, TokenTable& table);
WordEncoder read_word_piece(JsonSection& model, TokenTable& table);
WordEncoder read_unigram(JsonSection& model, TokenTable& table);

}  // namespace firesteel::detail::tokenizer

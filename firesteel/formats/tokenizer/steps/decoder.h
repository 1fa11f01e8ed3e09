#pragma once

#include "firesteel/formats/tokenizer/base/section.h"

namespace firesteel::detail::tokenizer {

/// Makes a text of tokens, as they are spelled in the vocabulary.
class TokenDecoder {
 public:
  explicit TokenDecoder(JsonSection& file);

  std::string operator()(std::vector<std::string> tokens) const;

 private:
  // Each is given the tokens, and the most bytes that they may grow to.
  std::vector<std::function<void(std::vector<std::string>&, size_t)>> steps_;
  std::string_view separator_;
};

}  // namespace firesteel::detail::tokenizer

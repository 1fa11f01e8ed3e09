#pragma once

#include "firesteel/formats/tokenizer/base/section.h"

namespace firesteel::detail::tokenizer {

struct NormalText {
  std::string text;
  /// Whether it begins with what the user's text began with. Metaspace may ask.
  bool is_first = false;
  /// The most bytes that it may grow to.
  size_t limit = 0;
};

/// The first stage: it cleans a text, and changes its case and its accents.
class TextNormalizer {
 public:
  explicit TextNormalizer(JsonSection& file);

  NormalText operator()(std::string_view text, bool is_first) const;

 private:
  std::vector<std::function<void(NormalText&)>> steps_;
};

}  // namespace firesteel::detail::tokenizer

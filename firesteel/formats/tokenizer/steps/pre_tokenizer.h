#pragma once

#include <c10/util/FunctionRef.h>

#include "firesteel/formats/tokenizer/base/section.h"

namespace firesteel::detail::tokenizer {

/// A part of a text, which is never empty.
struct TextPiece {
  std::string_view text;
  /// Whether the user's text begins with it.
  bool is_first = false;
};

using OnPiece = c10::function_ref<void(TextPiece)>;

struct MetaspaceSettings {
  explicit MetaspaceSettings(JsonSection& step);

  std::string mark;  ///< Stands for a space.
  bool before_first = true;
  bool before_others = true;
  bool split = true;
};

/// The second stage: it cuts a text into words, which no token crosses.
class PreTokenizer {
 public:
  explicit PreTokenizer(JsonSection& file);

  void operator()(TextPiece piece, OnPiece on_word) const { run_from(0, piece, on_word); }

 private:
  void run_from(size_t step, TextPiece piece, OnPiece on_word) const;

  std::vector<std::function<void(TextPiece, OnPiece)>> steps_;
};

}  // namespace firesteel::detail::tokenizer

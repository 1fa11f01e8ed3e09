#pragma once

#include "firesteel/formats/tokenizer/models/vocabulary.h"
#include "firesteel/formats/tokenizer/tokenizer.h"

namespace firesteel::detail::tokenizer {

struct FramedIds {
  TokenIds ids;
  TokenIds types;  ///< Only for a pair.
};

/// One item of a template: special tokens, or the place of a text.
struct FrameSlot {
  TokenIds special;
  std::optional<size_t> text;
  int64_t type = 0;
};

/// The last stage: a file's truncation, post-processor and padding.
class Framing {
 public:
  explicit Framing(JsonSection& file);

  /// `texts` has the ids of one text or of two.
  FramedIds operator()(std::vector<TokenIds> texts, const EncodeOptions& options) const;

  const TokenIds& prefix() const { return prefix_; }
  const TokenIds& suffix() const { return suffix_; }
  std::optional<int64_t> pad_id() const {
    return padding_ ? std::optional(padding_->id) : std::nullopt;
  }

 private:
  struct Cutting {
    size_t length;
    std::string strategy;
    bool left;
  };
  struct Filling {
    size_t length;  // 0 for the text's own.
    size_t multiple;
    int64_t id;
    int64_t type;
    bool left;
  };

  void read_post_processor(JsonSection& step, const std::string& type);
  void read_truncation(JsonSection settings);
  void read_padding(JsonSection settings);
  void truncate(std::vector<TokenIds>& texts, size_t special) const;
  void pad(TokenIds& values, int64_t value) const;

  std::vector<FrameSlot> single_{{.text = 0}};
  std::vector<FrameSlot> pair_{{.text = 0}, {.text = 1, .type = 1}};
  TokenIds prefix_;
  TokenIds suffix_;
  std::optional<Cutting> truncation_;
  std::optional<Filling> padding_;
};

}  // namespace firesteel::detail::tokenizer

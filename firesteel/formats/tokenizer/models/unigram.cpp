// Unigram cuts a word into the tokens whose scores have the highest sum.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/formats/tokenizer/models/model.h"

namespace firesteel::detail::tokenizer {
namespace {

// The package reads a number as its digits over a power of ten, which rounds twice. The last bit
// of a score decides between cuts of equal worth, such as "." ".." and ".." ".", so it is matched.
double as_the_package_reads(double score) {
  if (std::abs(score) < 1e-5 || std::abs(score) > 1e15) return score;
  std::array<char, 64> text{};
  char* end =
      std::to_chars(text.data(), &text.back(), std::abs(score), std::chars_format::fixed).ptr;
  uint64_t digits = 0;
  double scale = 1;
  bool in_fraction = false;
  for (const char c : std::string_view(text.data(), end)) {
    if (in_fraction) scale *= 10;
    if (c == '.') in_fraction = true;
    if (c != '.') digits = digits * 10 + (c - '0');
  }
  return std::copysign(static_cast<double>(digits) / scale, score);
}

class UnigramEncoder {
 public:
  UnigramEncoder(JsonSection& model, TokenTable& table)
      : table_(&table), byte_fallback_(model.flag("byte_fallback", false)) {
    for (const Value& item : model.list("vocab")) {
      const Value::List& entry = item.as<Value::List>("each item of model.vocab");
      if (entry.size() != 2) refuse("expected a token and a score in each item of model.vocab");
      table.add(entry[0].as<std::string>("each token of model.vocab"), std::ssize(scores_));
      scores_.push_back(as_the_package_reads(entry[1].as<double>("each score of model.vocab")));
    }
    if (scores_.empty()) refuse("its model.vocab is empty");
    if (model.find("unk_id") != nullptr) {
      unknown_ = static_cast<int32_t>(model.number("unk_id", {}, std::ssize(scores_) - 1));
    }
    constexpr double kUnknownPenalty = 10;  // SentencePiece's.
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    trie_ = table.trie();
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    const std::vector<BestCut> best = best_cuts(word);
    const size_t before = ids.size();
    for (size_t end = word.size(); end > 0;) {
      size_t start = end - best[end].length;
      if (best[end].id != unknown_) {
        ids.push_back(best[end].id);
      } else {
        while (start > 0 && best[start].id == unknown_) start -= best[start].length;
        const TokenIds spelled = spell_unknown(word.substr(start, end - start));
        ids.insert(ids.end(), spelled.rbegin(), spelled.rend());
      }
      end = start;
    }
    std::reverse(ids.begin() + static_cast<ptrdiff_t>(before), ids.end());
  }

 private:
  /// The best way to spell the word up to some byte: its score, and its last token.
  struct BestCut {
    double score = 0;
    int32_t id = 0;
    uint32_t length = 0;  // 0 until a way is known.
  };

  std::vector<BestCut> best_cuts(std::string_view word) const {
    std::vector<BestCut> best(word.size() + 1);
    for (size_t start = 0; start < word.size();) {
      const auto offer = [&](size_t length, int32_t id, double score) {
        BestCut& cut = best[start + length];
        score += best[start].score;
        if (cut.length == 0 || score > cut.score) cut = {score, id, static_cast<uint32_t>(length)};
      };
      const size_t character = code_point_at(word, start).bytes;
      bool is_known = false;
      trie_.for_each_prefix(word.substr(start), [&](size_t length, int32_t id) {
        offer(length, id, scores_[id]);
        is_known |= length == character;
      });
      if (!is_known) offer(character, unknown_, unknown_score_);
      start += character;
    }
    return best;
  }

  TokenIds spell_unknown(std::string_view text) const {
    if (const auto id = table_->id_of(text)) return {*id};
    if (byte_fallback_) {
      if (auto bytes = table_->ids_of_bytes(text)) return std::move(*bytes);
    }
    if (unknown_ < 0) refuse("the vocabulary has neither ", in_quotes(text), " nor an unk_id");
    return {unknown_};
  }

  const TokenTable* table_;
  bool byte_fallback_;
  TokenTrie trie_;
  std::vector<double> scores_;
  int32_t unknown_ = -1;
  double unknown_score_ = 0;
};

}  // namespace

WordEncoder read_unigram(JsonSection& model, TokenTable& table) {
  model.ignore({"fuse_unk"});  // The package always does.
  return UnigramEncoder(model, table);
}

}  // namespace firesteel::detail::tokenizer

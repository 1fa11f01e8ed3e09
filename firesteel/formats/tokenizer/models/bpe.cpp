// Byte-pair encoding joins neighbours in a word, in the order of a list of merges.

#include <algorithm>
#include <map>
#include <queue>

#include "firesteel/formats/tokenizer/base/unicode.h"
#include "firesteel/formats/tokenizer/models/model.h"

namespace firesteel::detail::tokenizer {
namespace {

/// Gives the places at which merges may apply: by rank, and from left to right. For a long word, a
/// heap of them all would miss the cache at each step, so each later rank has a list of its own.
class MergeQueue {
 public:
  using Candidate = std::pair<int32_t, int32_t>;  // A rank and a place.

  explicit MergeQueue(size_t symbols) : rank_(symbols < 256 ? INT32_MAX : -1) {}

  void push(int32_t rank, int32_t place) {
    if (rank > rank_) return later_[rank].push_back(place);
    urgent_.emplace(rank, place);
  }

  std::optional<Candidate> pop() {
    if (urgent_.empty() && places_.empty()) {
      if (later_.empty()) return std::nullopt;
      auto next = later_.extract(later_.begin());
      rank_ = next.key();
      places_ = std::move(next.mapped());
      if (!std::ranges::is_sorted(places_)) std::stable_sort(places_.begin(), places_.end());
      std::ranges::reverse(places_);
    }
    if (urgent_.empty() || (!places_.empty() && Candidate(rank_, places_.back()) < urgent_.top())) {
      const Candidate next(rank_, places_.back());
      places_.pop_back();
      return next;
    }
    const Candidate next = urgent_.top();
    urgent_.pop();
    return next;
  }

 private:
  int32_t rank_;
  std::vector<int32_t> places_;  // Those of `rank_`, with the next one last.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> urgent_;
  std::map<int32_t, std::vector<int32_t>> later_;
};

// A merge is "left right", or in newer files ["left", "right"].
std::pair<std::string_view, std::string_view> sides_of(const Value& merge) {
  constexpr std::string_view kName = "each item of model.merges";
  if (merge.kind() == Value::Kind::list) {
    const Value::List& sides = merge.as<Value::List>();
    if (sides.size() != 2) refuse("expected two tokens in ", kName, ", got ", sides.size());
    return {sides[0].as<std::string>(kName), sides[1].as<std::string>(kName)};
  }
  const std::string_view text = merge.as<std::string>(kName);
  if (std::ranges::count(text, ' ') != 1) {
    refuse("expected two tokens in ", kName, ", got ", in_quotes(text));
  }
  return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
}

class BytePairEncoder {
 public:
  BytePairEncoder(JsonSection& model, const TokenTable& table)
      : table_(&table),
        prefix_(model.text("continuing_subword_prefix", "")),
        suffix_(model.text("end_of_word_suffix", "")),
        fuse_unknown_(model.flag("fuse_unk", false)),
        byte_fallback_(model.flag("byte_fallback", false)),
        whole_words_(model.flag("ignore_merges", false)) {
    if (model.find("unk_token") != nullptr) unknown_ = model.text("unk_token");
    if (const Value* dropout = model.find("dropout");
        dropout != nullptr && dropout->as<double>("model.dropout") != 0) {
      refuse("its model.dropout would make the ids random; set it to null");
    }
    const Value::List& merges = model.list("merges");
    ranks_.reserve(merges.size());
    for (const Value& merge : merges) {
      const bool is_header =
          merge.kind() == Value::Kind::string && merge.as<std::string>().starts_with("#version");
      if (!is_header) add_merge(merge);
    }
  }

  void operator()(std::string_view word, TokenIds& ids) const {
    if (const auto id = whole_words_ ? table_->id_of(word) : std::nullopt)
      return ids.push_back(*id);
    std::vector<WordSymbol> symbols = symbols_of(word);
    if (symbols.size() > 1) merge_all(symbols);
    for (const WordSymbol& symbol : symbols) {
      if (symbol.id >= 0) ids.push_back(symbol.id);
    }
  }

 private:
  /// A link in the chain of a word's tokens. One that was merged away has the id -1.
  struct WordSymbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    int32_t rank = -1;  // Of its merge with the next, if there is one.
  };

  static uint64_t key_of(int32_t left, int32_t right) {
    return static_cast<uint64_t>(left) << 32 | static_cast<uint64_t>(right);
  }

  void add_merge(const Value& merge) {
    const auto id_of = [&](std::string_view token) {
      const auto id = table_->id_of(token);
      if (!id) refuse("a merge needs the token ", in_quotes(token), ", which model.vocab lacks");
      return *id;
    };
    const auto [left, right] = sides_of(merge);
    ranks_[key_of(id_of(left), id_of(right))] = static_cast<int32_t>(merged_.size());
    merged_.push_back(
        id_of(std::string(left).append(right, std::min(prefix_.size(), right.size()))));
  }

  std::vector<WordSymbol> symbols_of(std::string_view word) const {
    std::vector<WordSymbol> symbols;
    symbols.reserve(word.size());
    const auto add = [&](int64_t id) {
      if (symbols.size() == INT32_MAX) refuse("a word has more than ", INT32_MAX, " characters");
      const auto place = static_cast<int32_t>(symbols.size());
      symbols.push_back({static_cast<int32_t>(id), place - 1, place + 1});
    };
    // As in the package, an unknown token waits for a known one, and bytes go ahead of it.
    std::optional<int32_t> waiting;
    std::string marked;
    for (size_t start = 0, end = 0; start < word.size(); start = end) {
      end += code_point_at(word, start).bytes;
      std::string_view token = word.substr(start, end - start);
      if (!prefix_.empty() || !suffix_.empty()) {
        marked.assign(start > 0 ? prefix_ : "").append(token);
        token = marked.append(end == word.size() ? suffix_ : "");
      }
      if (const auto id = table_->id_of(token)) {
        if (waiting) add(*std::exchange(waiting, std::nullopt));
        add(*id);
      } else if (const auto bytes = byte_fallback_ ? table_->ids_of_bytes(token) : std::nullopt) {
        std::ranges::for_each(*bytes, add);
      } else if (unknown_) {
        if (waiting && !fuse_unknown_) add(*waiting);
        waiting = table_->unknown_id(*unknown_, token);
      }
    }
    if (waiting) add(*waiting);
    return symbols;
  }

  void merge_all(std::vector<WordSymbol>& symbols) const {
    const auto end = static_cast<int32_t>(symbols.size());
    MergeQueue queue(symbols.size());
    const auto offer = [&](int32_t place) {
      WordSymbol& left = symbols[place];
      const auto merge =
          left.next == end ? ranks_.end() : ranks_.find(key_of(left.id, symbols[left.next].id));
      left.rank = merge == ranks_.end() ? -1 : merge->second;
      if (left.rank >= 0) queue.push(left.rank, place);
    };
    for (int32_t place = 0; place < end; ++place) offer(place);
    while (const auto candidate = queue.pop()) {
      const auto [rank, place] = *candidate;
      WordSymbol& left = symbols[place];
      if (left.rank < 0 || merged_[left.rank] != merged_[rank]) continue;  // It is out of date.
      WordSymbol& right = symbols[left.next];
      left.id = merged_[rank];
      left.next = right.next;
      right.id = right.rank = -1;
      if (left.next != end) symbols[left.next].previous = place;
      if (left.previous >= 0) offer(left.previous);
      offer(place);
    }
  }

  const TokenTable* table_;
  std::string prefix_;
  std::string suffix_;
  bool fuse_unknown_;
  bool byte_fallback_;
  bool whole_words_;
  std::optional<std::string> unknown_;
  std::unordered_map<uint64_t, int32_t> ranks_;  // By the ids of the two sides.
  std::vector<int32_t> merged_;                  // By rank.
};

}  // namespace

WordEncoder read_bpe(JsonSection& model, TokenTable& table) {
  table.add_all(model);
  return BytePairEncoder(model, table);
}

}  // namespace firesteel::detail::tokenizer

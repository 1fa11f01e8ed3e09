#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace firesteel::detail::tokenizer {

/// Finds the tokens with which a text begins.
class TokenTrie {
 public:
  using Key = std::pair<std::string_view, int32_t>;

  /// Of equal keys, the last one counts. An empty key is never found.
  explicit TokenTrie(std::vector<Key> keys = {});

  /// The node that `byte` leads to. The root is 0.
  std::optional<uint32_t> child(uint32_t node, char byte) const {
    const char* first = labels_.data() + first_child_[node];
    const void* found = std::memchr(first, byte, first_child_[node + 1] - first_child_[node]);
    if (found == nullptr) return std::nullopt;
    return static_cast<uint32_t>(static_cast<const char*>(found) - labels_.data());
  }

  /// Calls `found(length, value)` for each start of `text` that is a key below `node`, the shortest
  /// first.
  template <class Found>
  void for_each_prefix(std::string_view text, Found found, uint32_t node = 0) const {
    for (size_t length = 1; length <= text.size(); ++length) {
      const auto next = child(node, text[length - 1]);
      if (!next) return;
      node = *next;
      if (values_[node] >= 0) found(length, values_[node]);
    }
  }

  /// The length and the value of the longest of them. The length is 0 if there is none.
  std::pair<size_t, int32_t> longest_prefix(std::string_view text, uint32_t node = 0) const {
    std::pair<size_t, int32_t> longest;
    for_each_prefix(text, [&](size_t length, int32_t value) { longest = {length, value}; }, node);
    return longest;
  }

  bool empty() const { return labels_.size() == 1; }

 private:
  // By node, level by level, so that the children of a node end where those of the next begin.
  std::vector<uint32_t> first_child_;
  std::vector<char> labels_;
  std::vector<int32_t> values_;
};

}  // namespace firesteel::detail::tokenizer

#include "firesteel/formats/tokenizer/base/trie.h"

#include <algorithm>

namespace firesteel::detail::tokenizer {

TokenTrie::TokenTrie(std::vector<Key> keys) : labels_(1) {
  std::stable_sort(keys.begin(), keys.end(),
                   [](const Key& left, const Key& right) { return left.first < right.first; });
  // Each node of a level has the range of the keys that pass through it.
  std::vector<std::pair<size_t, size_t>> level{{0, keys.size()}}, below;
  for (size_t depth = 0; !level.empty(); ++depth) {
    for (auto [start, end] : level) {
      first_child_.push_back(labels_.size());
      values_.push_back(-1);
      for (; start < end && keys[start].first.size() == depth; ++start) {
        values_.back() = keys[start].second;
      }
      while (start < end) {
        const size_t first = start;
        labels_.push_back(keys[first].first[depth]);
        while (start < end && keys[start].first[depth] == labels_.back()) ++start;
        below.emplace_back(first, start);
      }
    }
    level.swap(below);
    below.clear();
  }
  first_child_.push_back(labels_.size());
}

}  // namespace firesteel::detail::tokenizer

#include "firesteel/core/refusal.h"

#include "firesteel/core/text.h"

namespace firesteel::detail {

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 200;
  return concat('\'', printable(fit_bytes(text, kLongest)), text.size() > kLongest ? "...'" : "'");
}

std::string short_list(const std::vector<std::string>& items) {
  constexpr size_t kShown = 10;
  std::string text;
  for (size_t i = 0; i < items.size() && i < kShown; ++i) text += (i > 0 ? ", " : "") + items[i];
  return items.size() > kShown ? concat(text, " and ", items.size() - kShown, " more") : text;
}

std::string quoted_list(std::vector<std::string> items) {
  for (std::string& item : items) item = in_quotes(item);
  return short_list(items);
}

}  // namespace firesteel::detail

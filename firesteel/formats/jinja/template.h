#pragma once

// The part of Jinja that chat templates use, with the settings and the functions that Transformers
// gives them. A template reaches nothing but its variables, and its work is bounded.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail::jinja {

struct Syntax;

/// In bytes.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

struct Rendered {
  std::string text;
  /// For each message, the most that one turn of a loop over it wrote. It may be empty.
  std::vector<TextRange> messages;
  /// What `{% generation %}` blocks wrote, in order.
  std::vector<TextRange> generated;
};

/// Several threads may use one at once. It refuses what it does not know by name, with its line.
class Template {
 public:
  explicit Template(std::string_view source);

  Rendered render(const Value::List& messages, const Dict& variables) const;
  /// Whether one of its constants is this string.
  bool has_string(std::string_view text) const;

 private:
  std::shared_ptr<const Syntax> root_;
};

}  // namespace firesteel::detail::jinja

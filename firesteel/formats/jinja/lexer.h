#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail::jinja {

struct Lexeme {
  enum class Kind : uint8_t {
    text,         ///< What lies between tags, less the white space that they strip.
    open_output,  ///< {{
    open_block,   ///< {%
    close,        ///< }} or %}
    word,         ///< A name or an operator.
    string,
    number,
    end,
  };

  Kind kind;
  std::string text;
  int64_t line;
};

/// With Jinja's `trim_blocks` and `lstrip_blocks`. The last is an `end`.
std::vector<Lexeme> lexemes_of(std::string_view source);

[[noreturn]] void refuse_at_line(int64_t line, std::string_view cause);

}  // namespace firesteel::detail::jinja

#include "firesteel/formats/jinja/lexer.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/jinja/builtins.h"

namespace firesteel::detail::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

class TemplateLexer {
 public:
  explicit TemplateLexer(std::string_view source) {
    for (size_t i = 0; i < source.size(); ++i) {
      if (!source.substr(i).starts_with("\r\n")) source_ += source[i] == '\r' ? '\n' : source[i];
    }
    if (source_.ends_with('\n')) source_.pop_back();
  }

  std::vector<Lexeme> run() {
    while (text()) tag();
    add(Lexeme::Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  std::string_view rest() const { return std::string_view(source_).substr(at_); }
  char peek(size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }
  void add(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }
  std::string_view advance(size_t count) {
    const std::string_view passed = rest().substr(0, count);
    line_ += std::ranges::count(passed, '\n');
    at_ += passed.size();
    return passed;
  }
  bool take(std::string_view wanted) {
    return rest().starts_with(wanted) && !advance(wanted.size()).empty();
  }
  void skip_spaces() { advance(rest().size() - stripped(rest(), true, false).size()); }

  /// Returns whether a tag follows.
  bool text() {
    const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
    size_t size = 0;
    while (size < rest().size() &&
           (peek(size) != '{' ||
            (peek(size + 1) != '{' && peek(size + 1) != '%' && peek(size + 1) != '#'))) {
      ++size;
    }
    std::string_view text = advance(size);
    const bool has_tag = !rest().empty();
    if (has_tag && peek(2) == '-') {
      text = stripped(text, false, true);
    } else if (has_tag && peek(1) != '{' && peek(2) != '+') {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && stripped(text.substr(line), true, false).empty()) {
        text = text.substr(0, line);
      }
    }
    if (!text.empty()) add(Lexeme::Kind::text, text);
    return has_tag;
  }

  void tag() {
    const char kind = advance(2)[1];
    if (!take("-")) take("+");
    if (kind == '#') {
      const size_t end = rest().find("#}");
      if (end == std::string_view::npos) refuse_at_line(line_, "a comment is not closed");
      advance(end > 0 && (peek(end - 1) == '-' || peek(end - 1) == '+') ? end - 1 : end);
      close("#}");
      return;
    }
    add(kind == '{' ? Lexeme::Kind::open_output : Lexeme::Kind::open_block, "");
    int64_t braces = 0;
    for (skip_spaces(); braces > 0 || !close(kind == '{' ? "}}" : "%}"); skip_spaces()) {
      if (rest().empty()) refuse_at_line(line_, "a tag is not closed");
      braces += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
      lexeme();
    }
    add(Lexeme::Kind::close, "");
  }

  bool close(const std::string& end) {
    if (take("-" + end)) {
      skip_spaces();
      return true;
    }
    if (end != "}}" && take("+" + end)) return true;
    if (!take(end)) return false;
    if (end != "}}") take("\n");
    return true;
  }

  size_t after_digits(size_t size) const {
    while (is_digit(peek(size))) ++size;
    return size;
  }

  void lexeme() {
    if (peek() == '"' || peek() == '\'') return string();
    size_t size = 1;
    if (is_digit(peek())) {
      size = after_digits(0);
      if (source_[at_ - 1] != '.' && peek(size) == '.' && is_digit(peek(size + 1))) {
        size = after_digits(size + 1);
      }
      const size_t digit = size + (peek(size + 1) == '-' || peek(size + 1) == '+' ? 2 : 1);
      if (peek(size) == 'e' && is_digit(peek(digit))) size = after_digits(digit);
      return add(Lexeme::Kind::number, advance(size));
    }
    while (is_letter(peek()) && (is_letter(peek(size)) || is_digit(peek(size)))) ++size;
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest().starts_with(pair)) size = 2;
    }
    add(Lexeme::Kind::word, advance(size));
  }

  void string() {
    const int64_t line = line_;
    const std::string_view quote = advance(1);
    std::string text;
    while (!take(quote)) {
      if (rest().empty()) refuse_at_line(line, "a string is not closed");
      text += take("\\") ? escaped() : std::string(advance(1));
    }
    add(Lexeme::Kind::string, text);
  }

  std::string escaped() {
    constexpr std::string_view kLetters = "nrtabfv\\'\"";
    constexpr std::string_view kMeanings = "\n\r\t\a\b\f\v\\'\"";
    const char letter = peek();
    if (take("\n")) return "";
    if (const size_t i = kLetters.find(letter); i != std::string_view::npos) {
      advance(1);
      return {kMeanings[i]};
    }
    if (is_digit(letter) || letter == 'N') {
      refuse_at_line(line_, concat("Firesteel lacks the escape \\", letter));
    }
    const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (size == 0) return "\\";
    const std::string_view digits = advance(size + 1).substr(1);
    int32_t code = -1;
    const char* const end = std::from_chars(digits.begin(), digits.end(), code, 16).ptr;
    if (digits.size() != size || end != digits.end() || code < 0 ||
        !utf8proc_codepoint_valid(code)) {
      refuse_at_line(line_, "an escape in a string is no character");
    }
    return utf8_of(code);
  }

  std::string source_;
  size_t at_ = 0;
  int64_t line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lexemes_of(std::string_view source) { return TemplateLexer(source).run(); }

void refuse_at_line(int64_t line, std::string_view cause) {
  refuse("in line ", line, " of the chat template: ", cause);
}

}  // namespace firesteel::detail::jinja

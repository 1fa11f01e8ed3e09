#include "firesteel/formats/tokenizer/base/dialect.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <vector>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/tokenizer/base/unicode.h"

namespace firesteel::detail::tokenizer {
namespace {

std::string hex_escape(char32_t code) { return concat("\\x{", std::hex, uint32_t{code}, '}'); }

/// Some characters: those of a plain class, and those of expressions that PCRE2 has no class for.
struct CharacterSet {
  std::string plain;
  std::vector<std::string> others;

  void add(const CharacterSet& more) {
    plain += more.plain;
    others.insert(others.end(), more.others.begin(), more.others.end());
  }

  std::string expression() const {
    std::string choices = plain.empty() ? "" : '[' + plain + ']';
    for (const std::string& other : others) choices += (choices.empty() ? "" : "|") + other;
    return others.size() + (plain.empty() ? 0 : 1) > 1 ? "(?>" + choices + ')' : choices;
  }

  CharacterSet negated() const {
    return {.others = {others.empty() ? "[^" + plain + ']' : "(?:(?!" + expression() + ")(?s:.))"}};
  }
};

// The classes of `[:name:]` and `\p{name}`.
std::optional<std::string> named_class(const std::string& name) {
  static const std::map<std::string, std::string_view> classes{{"alnum", R"(\p{Alphabetic}\p{Nd})"},
                                                               {"alpha", R"(\p{Alphabetic})"},
                                                               {"ascii", R"(\x00-\x7f)"},
                                                               {"blank", R"(\t\p{Zs})"},
                                                               {"cntrl", R"(\p{Cc})"},
                                                               {"digit", R"(\p{Nd})"},
                                                               {"letter", R"(\p{L})"},
                                                               {"lower", R"(\p{Lowercase})"},
                                                               {"mark", R"(\p{M})"},
                                                               {"number", R"(\p{N})"},
                                                               {"punct", R"(\p{P})"},
                                                               {"space", R"(\p{White_Space})"},
                                                               {"upper", R"(\p{Uppercase})"},
                                                               {"word", kWordClass},
                                                               {"xdigit", "0-9A-Fa-f"}};
  const auto found = classes.find(lower_case(name));
  return found == classes.end() ? std::nullopt : std::optional(std::string(found->second));
}

class DialectReader {
 public:
  DialectReader(std::string_view pattern, bool (*is_script)(const std::string&))
      : rest_(pattern), is_script_(is_script) {}

  std::string whole() {
    std::string result = alternatives(0);
    if (!rest_.empty()) unknown();
    return result;
  }

 private:
  [[noreturn]] void unknown() const {
    if (rest_.empty()) refuse("it ends too soon");
    refuse("Firesteel does not know the syntax at ", in_quotes(rest_));
  }

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string take_until(std::string_view end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) unknown();
    std::string taken(rest_.substr(0, length));
    rest_.remove_prefix(length + end.size());
    return taken;
  }

  static void check_depth(size_t depth) {
    if (depth > kMaxNesting) refuse("it nests deeper than ", kMaxNesting, " levels");
  }

  std::string alternatives(size_t depth) {
    check_depth(depth);
    std::string result;
    while (!rest_.empty() && rest_[0] != ')') {
      if (take("|")) {
        result += '|';
        continue;
      }
      std::string item = atom(depth);
      // A second quantifier repeats the first: `{1,3}+` is not possessive, as PCRE2's is.
      for (size_t count = 0; const auto times = quantifier(); ++count) {
        check_depth(count);
        item = (count > 0 ? concat("(?:", item, ')') : item) + *times;
      }
      result += item;
    }
    return result;
  }

  std::optional<std::string> quantifier() {
    for (const char* times : {"*?", "*+", "*", "+?", "++", "+", "??", "?+", "?"}) {
      if (take(times)) return times;
    }
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (!rest_.starts_with('{') || end == std::string_view::npos || rest_[end] != '}') return {};
    const std::string_view bounds = rest_.substr(1, end - 1);
    const auto commas = std::ranges::count(bounds, ',');
    if (commas > 1 || commas == std::ssize(bounds)) return {};
    rest_.remove_prefix(end + 1);
    const bool lazy = commas == 1 && take("?");
    return concat(bounds[0] == ',' ? "{0" : "{", bounds, lazy ? "}?" : "}");
  }

  std::string atom(size_t depth) {
    if (take("(")) return group(depth + 1);
    if (take("[")) return bracket(depth + 1).expression();
    for (const char* same : {".", "^", "$", "\\A", "\\z", "\\Z"}) {
      if (take(same)) return same;
    }
    // Outside brackets, Oniguruma takes Latin-1's superscripts and fractions for parts of words.
    const std::string words = concat(kWordClass, R"(\xb2\xb3\xb9\xbc-\xbe)");
    std::string word = '[' + words + ']';
    if (take("\\w")) return word;
    if (take("\\W")) return "[^" + words + ']';
    if (take("\\b")) return concat("(?(?<=", word, ")(?!", word, ")|(?=", word, "))");
    if (take("\\B")) return concat("(?(?<=", word, ")(?=", word, ")|(?!", word, "))");
    if (const auto set = escaped_set()) return set->expression();
    if (rest_.find_first_of("*+?") == 0) unknown();
    return hex_escape(literal());
  }

  std::string group(size_t depth) {
    std::string start = "(?:";
    if (take("?")) {
      start = "(?";
      for (const char* kind : {"=", "!", "<=", "<!", ">"}) {
        if (start == "(?" && take(kind)) start += kind;
      }
    }
    if (start == "(?") {
      for (; rest_.find_first_of("im-") == 0; rest_.remove_prefix(1)) {
        start += rest_[0] == 'm' ? 's' : rest_[0];  // Its `m` lets the dot match a line's end.
      }
      start += ':';
      // An option that stands alone takes in all that follows, with its alternatives.
      if (take(")")) return start + alternatives(depth) + ')';
      if (!take(":")) unknown();
    }
    const std::string inside = alternatives(depth);
    if (!take(")")) unknown();
    return start + inside + ')';
  }

  CharacterSet bracket(size_t depth) {
    check_depth(depth);
    const bool negate = take("^");
    CharacterSet set = members(depth);
    while (take("&&")) {
      set = {.others = {"(?:(?=" + set.expression() + ')' + members(depth).expression() + ')'}};
    }
    if (!take("]")) unknown();
    return negate ? set.negated() : set;
  }

  CharacterSet members(size_t depth) {
    CharacterSet set;
    do {
      if (take("[:")) {
        set.add(posix_set());
      } else if (take("[")) {
        set.add(bracket(depth + 1));
      } else if (const auto escaped = escaped_set()) {
        set.add(*escaped);
      } else {
        set.plain += hex_escape(literal());
        if (!rest_.starts_with("-]") && !rest_.starts_with("-&&") && take("-")) {
          set.plain += '-' + hex_escape(literal());
        }
      }
    } while (!rest_.starts_with(']') && !rest_.starts_with("&&"));
    return set;
  }

  CharacterSet posix_set() {
    const bool negate = take("^");
    const std::string name = take_until(":]");
    const auto plain = name == "punct" ? R"(\p{P}\p{S})" : named_class(name);
    if (!plain) refuse("Firesteel does not know the class ", in_quotes(name));
    return negate ? CharacterSet{*plain}.negated() : CharacterSet{*plain};
  }

  std::optional<CharacterSet> escaped_set() {
    if (take("\\s")) return CharacterSet{R"(\p{White_Space})"};
    if (take("\\S")) return CharacterSet{R"(\P{White_Space})"};
    if (take("\\d")) return CharacterSet{R"(\p{Nd})"};
    if (take("\\D")) return CharacterSet{R"(\P{Nd})"};
    if (take("\\w")) return CharacterSet{std::string(kWordClass)};
    if (take("\\W")) return CharacterSet{std::string(kWordClass)}.negated();
    if (take("\\h")) return CharacterSet{*named_class("xdigit")};
    const bool capital = take("\\P{");
    if (!capital && !take("\\p{")) return {};
    const bool negate = capital != take("^");
    const std::string name = take_until("}");
    if (const auto plain = named_class(name)) {
      return negate ? CharacterSet{*plain}.negated() : CharacterSet{*plain};
    }
    // To PCRE2, a bare script would include the characters that it shares with others.
    return CharacterSet{concat(negate ? "\\P{" : "\\p{", is_script_(name) ? "sc:" : "", name, '}')};
  }

  char32_t literal() {
    if (rest_.empty()) unknown();
    if (take("\\x{")) return hexadecimal(take_until("}"), 0x10FFFF);
    if (take("\\u")) return hexadecimal(take_bytes(4), 0xFFFF);
    if (take("\\x")) return hexadecimal(take_bytes(2), 0x7F);  // A higher one is a byte.
    if (rest_.size() > 1 && rest_[0] == '\\') {
      const char next = lower_case(rest_.substr(1, 1))[0];
      if (const size_t at = std::string_view("tnvfrae").find(rest_[1]); at != std::string::npos) {
        rest_.remove_prefix(2);
        return "\t\n\v\f\r\a\x1b"[at];
      }
      if ((next >= 'a' && next <= 'z') || (next >= '0' && next <= '9')) unknown();
      rest_.remove_prefix(1);
    } else if (rest_[0] == '\\') {
      unknown();
    }
    const CodePoint next = code_point_at(rest_, 0);
    rest_.remove_prefix(next.bytes);
    return next.value;
  }

  std::string take_bytes(size_t count) {
    if (rest_.size() < count) unknown();
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(count);
    return taken;
  }

  static char32_t hexadecimal(const std::string& digits, uint32_t most) {
    uint32_t code = 0;
    const char* end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, code, 16);
    if (error != std::errc() || stop != end || code > most) {
      refuse("Firesteel does not know the character ", in_quotes(digits));
    }
    return code;
  }

  std::string_view rest_;
  bool (*is_script_)(const std::string&);
};

}  // namespace

std::string in_pcre2_dialect(std::string_view pattern, bool (*is_script)(const std::string&)) {
  return DialectReader(pattern, is_script).whole();
}

}  // namespace firesteel::detail::tokenizer

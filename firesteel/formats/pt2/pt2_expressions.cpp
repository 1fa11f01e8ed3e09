#include "firesteel/formats/pt2/pt2_expressions.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::pt2 {
namespace {

using Operators = std::vector<std::pair<std::string_view, std::string_view>>;

// From the loosest to the tightest. A sign comes before any that is its start.
const std::vector<Operators> kInfixLevels = {
    {{"or ", "or_"}},
    {{"and ", "and_"}},
    {{"==", "eq"}, {"!=", "ne"}, {"<=", "le"}, {">=", "ge"}, {"<", "lt"}, {">", "gt"}},
    {{"+", "add"}, {"-", "sub"}},
    {{"*", "mul"}, {"//", "floordiv"}, {"/", "truediv"}, {"%", "mod"}},
};
constexpr size_t kComparisonLevel = 2;

const std::map<std::string_view, std::string_view> kSympyFunctions = {
    {"Add", "add"}, {"Mul", "mul"}, {"FloorDiv", "floordiv"},
    {"Mod", "mod"}, {"Pow", "pow"}, {"PythonMod", "mod"},
    {"Max", "max"}, {"Min", "min"}, {"Integer", "int"}};

// Each function returns whether it understood what it read.
class SizeParser {
 public:
  SizeParser(std::string_view text, const SizeLookup& lookup) : text_(text), lookup_(lookup) {}

  std::optional<graph::SizeCondition> parse() {
    if (!infix(0) || next_ != text_.size()) return {};
    made_.text += text_.substr(copied_);
    return std::move(made_);
  }

 private:
  bool take(std::string_view token) {
    next_ = std::min(text_.find_first_not_of(' ', next_), text_.size());
    if (!text_.substr(next_).starts_with(token)) return false;
    next_ += token.size();
    return true;
  }

  std::string_view take_all_of(std::string_view letters) {
    const size_t start = next_;
    next_ = std::min(text_.find_first_not_of(letters, next_), text_.size());
    return text_.substr(start, next_ - start);
  }

  std::string_view take_until(char end) {
    const size_t start = next_;
    next_ = std::min(text_.find(end, next_), text_.size());
    return text_.substr(start, next_ - start);
  }

  bool apply(std::string_view name, size_t count) {
    made_.terms.push_back({.function = graph::find_scalar_function(name, count), .count = count});
    return made_.terms.back().function != nullptr;
  }

  bool infix(size_t level) {
    if (level == kInfixLevels.size()) return signed_power();
    if (level == kComparisonLevel && take("not "))
      return nested([&] { return infix(level); }) && apply("not", 1);
    if (!infix(level + 1)) return false;
    for (bool is_first = true;; is_first = false) {
      const Operators& signs = kInfixLevels[level];
      const auto sign =
          std::ranges::find_if(signs, [&](const auto& one) { return take(one.first); });
      if (sign == signs.end()) return true;
      if (level == kComparisonLevel && !is_first) return false;
      if (!infix(level + 1) || !apply(sign->second, 2)) return false;
    }
  }

  bool nested(c10::function_ref<bool()> parse) {
    const bool understood = ++depth_ <= kMaxNesting && parse();
    --depth_;
    return understood;
  }

  bool signed_power() {
    return nested([&] {
      if (take("-")) return signed_power() && apply("neg", 1);
      return atom() && (!take("**") || (signed_power() && apply("pow", 2)));
    });
  }

  bool atom() {
    if (take("(")) return infix(0) && take(")");
    const size_t start = next_;
    if (take("L[")) return argument(start);
    if (take("Symbol('")) {
      const std::optional<NamedSize> size = lookup_.by_symbol(take_until('\''));
      take_until(')');
      return take(")") && add_size(size, start);
    }
    if (const std::string_view digits = take_all_of("0123456789."); !digits.empty()) {
      const bool is_real = digits.find('.') != std::string_view::npos;
      return is_real ? number<double>(digits) : number<int64_t>(digits);
    }
    return call(take_all_of(kNameLetters));
  }

  template <class T>
  bool number(std::string_view digits) {
    T value{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    made_.terms.push_back({.constant = value});
    return error == std::errc() && end == digits.end();
  }

  // With more than two arguments, as `max` and `Add` may have, it is applied to each in turn.
  bool call(std::string_view name) {
    if (name == "True" || name == "False") {
      made_.terms.push_back({.constant = name == "True"});
      return true;
    }
    name = name.substr(name.rfind('.') + 1);
    if (const auto found = kSympyFunctions.find(name); found != kSympyFunctions.end())
      name = found->second;
    if (!take("(") || !infix(0)) return false;
    if (take(")")) return apply(name, 1);
    while (take(",")) {
      if (!infix(0) || !apply(name, 2)) return false;
    }
    return take(")");
  }

  // After `L[`: the keys and attributes that lead to an input, and then perhaps `.size()[N]`.
  bool argument(size_t start) {
    std::string path;
    for (bool is_key = true;; path += '.') {
      if (is_key) {
        path += take("'") ? take_until('\'') : take_until(']');
        take("'");
        if (!take("]")) return false;
      } else {
        path += take_all_of(kNameLetters.substr(1));
      }
      if (take(".size()[")) {
        int64_t dim = 0;
        const std::string_view digits = take_all_of("0123456789");
        return std::from_chars(digits.begin(), digits.end(), dim).ec == std::errc() && take("]") &&
               add_size(lookup_.by_path(path, dim), start);
      }
      const size_t end = next_;
      is_key = take("[");
      if (is_key || take(".")) continue;
      next_ = end;
      return add_size(lookup_.by_path(path, std::nullopt), start);
    }
  }

  bool add_size(const std::optional<NamedSize>& size, size_t start) {
    if (!size) return false;
    made_.terms.push_back({.size = size->size});
    made_.text.append(text_.substr(copied_, start - copied_)).append(size->text);
    copied_ = next_;
    return true;
  }

  static constexpr std::string_view kNameLetters =
      "._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

  std::string_view text_;
  const SizeLookup& lookup_;
  size_t next_ = 0;
  size_t copied_ = 0;  // Into `made_.text`.
  size_t depth_ = 0;
  graph::SizeCondition made_;
};

}  // namespace

std::optional<graph::SizeCondition> parse_expression(std::string_view text,
                                                     const SizeLookup& lookup) {
  return SizeParser(text, lookup).parse();
}

std::string_view symbol_in(std::string_view expression) {
  constexpr std::string_view kStart = "Symbol('";
  if (!expression.starts_with(kStart)) return {};
  expression.remove_prefix(kStart.size());
  return expression.substr(0, expression.find('\''));
}

}  // namespace firesteel::detail::pt2

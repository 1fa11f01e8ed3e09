#include "firesteel/formats/jinja/parser.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/jinja/lexer.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr int kMaxSyntaxDepth = 200;
constexpr int kMaxOpenBrackets = 50;

class TemplateExpressions {
 public:
  explicit TemplateExpressions(std::string_view source) : lexemes_(lexemes_of(source)) {}

 protected:
  using enum Syntax::Kind;

  /// Counts the recursion, which a template must not take as deep as it likes.
  template <class Parse>
  Syntax nested(const Parse& parse) {
    if (++open_ > kMaxOpenBrackets) wrong(concat("it nests deeper than ", kMaxOpenBrackets));
    Syntax parsed = parse();
    --open_;
    return parsed;
  }

  const Lexeme& peek(size_t ahead = 0) const {
    return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
  }
  bool is_word(Words words, size_t ahead = 0) const {
    return peek(ahead).kind == Lexeme::Kind::word &&
           std::ranges::find(words, peek(ahead).text) != words.end();
  }
  bool is_name() const {
    const char c = peek().kind == Lexeme::Kind::word ? peek().text[0] : '\0';
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  }
  std::string next() { return lexemes_[std::min(at_++, lexemes_.size() - 1)].text; }
  bool take(std::string_view word) { return is_word({word}) && !next().empty(); }
  bool take(Lexeme::Kind kind) { return peek().kind == kind && ++at_ > 0; }

  [[noreturn]] void wrong(std::string_view cause) const { refuse_at_line(peek().line, cause); }
  [[noreturn]] void expected(std::string_view wanted) const {
    wrong(concat("expected ", wanted, ", got ",
                 peek().kind == Lexeme::Kind::end     ? "its end"
                 : peek().kind == Lexeme::Kind::close ? "the end of the tag"
                                                      : in_quotes(peek().text)));
  }
  void expect(std::string_view word) {
    if (!take(word)) expected(in_quotes(word));
  }
  std::string name() {
    if (!is_name()) expected("a name");
    return next();
  }

  void add(Syntax& parent, Syntax part) const {
    parent.depth = std::max(parent.depth, part.depth + 1);
    if (parent.depth > kMaxSyntaxDepth) wrong(concat("it nests deeper than ", kMaxSyntaxDepth));
    parent.parts.push_back(std::move(part));
  }
  template <class... Parts>
  Syntax node(Syntax::Kind kind, std::string name, Parts... parts) const {
    Syntax made{kind, peek().line, std::move(name)};
    (add(made, std::move(parts)), ...);
    return made;
  }
  Syntax constant(Datum value) const { return {literal, peek().line, "", std::move(value)}; }

  Syntax expression() {
    return nested([&] {
      Syntax value = operation(0);
      while (take("if")) {
        Syntax condition = operation(0);
        Syntax other = take("else") ? expression() : constant({});
        value = node(choice, "", std::move(value), std::move(condition), std::move(other));
      }
      return value;
    });
  }

  /// The operators from `level` on, which go from the loosest to the tightest.
  Syntax operation(int level) {
    if (level == 2 && take("not")) return nested([&] { return node(unary, "not", operation(2)); });
    if (level == 2) return comparison(operation(3));
    if (level == 7) return filtered(signed_value());
    Syntax left = operation(level + 1);
    while (level == 0   ? is_word({"or"})
           : level == 1 ? is_word({"and"})
           : level == 3 ? is_word({"+", "-"})
           : level == 4 ? is_word({"~"})
           : level == 5 ? is_word({"*", "/", "//", "%"})
                        : is_word({"**"})) {
      std::string sign = next();
      Syntax right = operation(level + 1);
      left = node(level < 2 ? logical : binary, std::move(sign), std::move(left), std::move(right));
    }
    return left;
  }

  Syntax filtered(Syntax value) {
    while (true) {
      if (take("|")) {
        value = node(filter, name(), std::move(value));
        if (take("(")) arguments(value);
      } else if (take("is")) {
        const bool is_negated = take("not");
        value = node(test, name(), std::move(value));
        if (take("(")) {
          arguments(value);
        } else if (peek().kind == Lexeme::Kind::string || peek().kind == Lexeme::Kind::number ||
                   is_word({"[", "{"}) || (is_name() && !is_word({"else", "or", "and", "if"}))) {
          add(value, suffixed(primary()));
        }
        if (is_negated) value = node(unary, "not", std::move(value));
      } else {
        return value;
      }
    }
  }

 private:
  bool is_comparison() const {
    return is_word({"==", "!=", "<", ">", "<=", ">=", "in"}) ||
           (is_word({"not"}) && is_word({"in"}, 1));
  }

  // `a < b < c` becomes `a < b and b < c`. The middle is copied, so it must be small.
  Syntax comparison(Syntax left) {
    if (!is_comparison()) return left;
    const bool is_negated = take("not");
    std::string sign = next();
    Syntax result = node(binary, std::move(sign), std::move(left), operation(3));
    if (is_comparison() && result.parts[1].depth > 2) {
      wrong("Firesteel lacks a < b < c for so long a b");
    }
    Syntax middle = is_comparison() ? result.parts[1] : constant({});
    if (is_negated) result = node(unary, "not", std::move(result));
    if (!is_comparison()) return result;
    return nested(
        [&] { return node(logical, "and", std::move(result), comparison(std::move(middle))); });
  }

  Syntax signed_value() {
    if (!is_word({"-", "+"})) return suffixed(primary());
    const std::string sign = next();
    return nested([&] { return node(unary, sign, signed_value()); });
  }

  Syntax primary() {
    if (peek().kind == Lexeme::Kind::string) {
      std::string text;
      while (peek().kind == Lexeme::Kind::string) text += next();
      return constant(Datum::of_text(std::move(text)));
    }
    if (peek().kind == Lexeme::Kind::number) {
      const std::string text = next();
      if (const auto whole = parse_number<int64_t>(text)) return constant(Datum::of_int(*whole));
      const std::optional<double> real = parse_number<double>(text);
      if (!real || text.find_first_of(".e") == std::string::npos) wrong("a number is too large");
      return constant(Datum::of_real(real.value_or(0)));
    }
    if (take("true") || take("True")) return constant(Datum::of_bool(true));
    if (take("false") || take("False")) return constant(Datum::of_bool(false));
    if (take("none") || take("None")) return constant(Datum::none());
    if (is_name()) return node(variable, next());
    if (!is_word({"(", "[", "{"})) expected("a value");
    return bracketed(next());
  }

  // A tuple is taken for a list.
  Syntax bracketed(const std::string& open) {
    const std::string_view close = open == "(" ? ")" : open == "[" ? "]" : "}";
    Syntax items = node(open == "{" ? dict : list, "");
    bool has_comma = false;
    while (!take(close)) {
      add(items, expression());
      if (open == "{") {
        expect(":");
        add(items, expression());
      }
      has_comma = take(",");
      if (!has_comma && !is_word({close})) expected(in_quotes(close));
    }
    if (open == "(" && items.parts.size() == 1 && !has_comma) return std::move(items.parts[0]);
    return items;
  }

  void arguments(Syntax& called) {
    while (!take(")")) {
      if (is_word({"*", "**"})) wrong("Firesteel lacks arguments that begin with '*' or '**'");
      if (is_name() && is_word({"="}, 1)) {
        std::string key = next();
        next();
        add(called, node(keyword, std::move(key), expression()));
      } else {
        add(called, expression());
      }
      if (!take(",") && !is_word({")"})) expected("')'");
    }
  }

  Syntax suffixed(Syntax value) {
    while (true) {
      if (take("[")) {
        value = subscript(std::move(value));
      } else if (take("(")) {
        value = node(call, "", std::move(value));
        arguments(value);
      } else if (!take(".")) {
        return value;
      } else if (peek().kind == Lexeme::Kind::number) {
        value = node(item, "", std::move(value), primary());
      } else if (std::string key = name(); take("(")) {
        value = node(method, std::move(key), std::move(value));
        arguments(value);
      } else {
        value = node(item, "", std::move(value), constant(Datum::of_text(std::move(key))));
      }
    }
  }

  Syntax subscript(Syntax object) {
    const auto bound = [&] { return is_word({":", "]"}) ? constant(Datum::none()) : expression(); };
    if (is_word({"]"})) expected("a value");
    Syntax result = node(item, "", std::move(object), bound());
    if (take(":")) {
      result.kind = slice;
      add(result, bound());
      add(result, take(":") ? bound() : constant(Datum::none()));
    }
    expect("]");
    return result;
  }

  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  int open_ = 0;
};

class TemplateStatements : TemplateExpressions {
 public:
  using TemplateExpressions::TemplateExpressions;

  /// Stops at the name of a tag that is one of `ends`, or with none at the end of the template.
  Syntax statements(Words ends) {
    Syntax all = node(block, "");
    while (peek().kind != Lexeme::Kind::end) {
      if (peek().kind == Lexeme::Kind::text) {
        add(all, node(output, "", constant(Datum::of_text(next()))));
        continue;
      }
      const bool is_output = take(Lexeme::Kind::open_output);
      if (!is_output && take(Lexeme::Kind::open_block) && is_word(ends)) return all;
      add(all, is_output ? node(output, "", expression()) : nested([&] { return statement(); }));
      close();
    }
    if (ends.size() > 0) expected(in_quotes(*std::prev(ends.end())));
    return all;
  }

 private:
  void close() {
    if (!take(Lexeme::Kind::close)) expected("the end of the tag");
  }

  Syntax body(Words ends) {
    take(":");
    close();
    return statements(ends);
  }

  /// A body that no `break` may leave.
  Syntax enclosed_body(std::string_view end) {
    const int loops = std::exchange(loops_, 0);
    Syntax parsed = body({end});
    loops_ = loops;
    expect(end);
    return parsed;
  }

  Syntax statement() {
    if (take("if")) return if_statement();
    if (take("for")) return for_statement();
    if (take("set")) return set_statement();
    if (take("macro")) return macro_statement();
    if (take("generation")) return node(generation, "", enclosed_body("endgeneration"));
    if (is_word({"break", "continue"}) && loops_ > 0) return node(jump, next());
    if (!is_name() || is_word({"else", "elif", "break", "continue"}) ||
        peek().text.starts_with("end")) {
      expected("a statement");
    }
    wrong("Firesteel lacks the tag " + in_quotes(peek().text));
  }

  Syntax if_statement() {
    Syntax all = node(branches, "");
    do {
      add(all, expression());
      add(all, body({"elif", "else", "endif"}));
    } while (take("elif"));
    if (take("else")) {
      add(all, constant(Datum::of_bool(true)));
      add(all, body({"endif"}));
    }
    expect("endif");
    return all;
  }

  Syntax target() {
    const bool has_brackets = take("(");
    Syntax names = node(list, "");
    do add(names, node(variable, name()));
    while (take(","));
    if (has_brackets) expect(")");
    return names.parts.size() == 1 ? std::move(names.parts[0]) : std::move(names);
  }

  Syntax for_statement() {
    Syntax all = node(loop, "", target());
    expect("in");
    add(all, operation(0));
    add(all, take("if") ? expression() : constant(Datum::of_bool(true)));
    if (is_word({"recursive"})) wrong("Firesteel lacks loops that are 'recursive'");
    ++loops_;
    add(all, body({"else", "endfor"}));
    --loops_;
    add(all, take("else") ? body({"endfor"}) : node(block, ""));
    expect("endfor");
    return all;
  }

  Syntax set_statement() {
    Syntax to = target();
    if (take(".")) to = node(item, "", std::move(to), constant(Datum::of_text(name())));
    if (!take("=")) {
      return node(assign, "", std::move(to), node(captured, "", enclosed_body("endset")));
    }
    Syntax values = node(list, "", expression());
    while (take(",")) add(values, expression());
    return node(assign, "", std::move(to),
                values.parts.size() == 1 ? std::move(values.parts[0]) : std::move(values));
  }

  Syntax macro_statement() {
    Syntax all = node(macro, name());
    expect("(");
    while (!take(")")) {
      const std::string parameter = name();
      add(all,
          node(keyword, parameter, take("=") ? expression() : constant(Datum::missing(parameter))));
      if (!take(",") && !is_word({")"})) expected("')'");
    }
    add(all, enclosed_body("endmacro"));
    return all;
  }

  int loops_ = 0;
};

}  // namespace

Syntax parse_template(std::string_view source) { return TemplateStatements(source).statements({}); }

}  // namespace firesteel::detail::jinja

#include "firesteel/formats/pt2_writer/guard_code.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::pt2 {
namespace {

struct Spelling {
  std::string_view function;
  size_t count;
  std::string_view before;
  std::string_view between;
};

// These are what `parse_expression` reads too.
constexpr auto kSpellings = std::to_array<Spelling>({
    {"or_", 2, "", " or "},      {"and_", 2, "", " and "},   {"eq", 2, "", " == "},
    {"ne", 2, "", " != "},       {"le", 2, "", " <= "},      {"ge", 2, "", " >= "},
    {"lt", 2, "", " < "},        {"gt", 2, "", " > "},       {"add", 2, "", " + "},
    {"sub", 2, "", " - "},       {"mul", 2, "", " * "},      {"floordiv", 2, "", " // "},
    {"mod", 2, "", " % "},       {"truediv", 2, "", " / "},  {"pow", 2, "pow", ", "},
    {"max", 2, "max", ", "},     {"min", 2, "min", ", "},    {"neg", 1, "-"},
    {"not", 1, "torch.sym_not"}, {"abs", 1, "abs"},          {"round", 1, "round"},
    {"trunc", 1, "math.trunc"},  {"floor", 1, "math.floor"}, {"ceil", 1, "math.ceil"},
    {"sqrt", 1, "math.sqrt"},    {"log2", 1, "math.log2"},   {"float", 1, "torch.sym_float"},
});

std::string constant_code(const c10::IValue& constant) {
  if (constant.isBool()) return constant.toBool() ? "True" : "False";
  if (constant.isInt()) return std::to_string(constant.toInt());
  std::array<char, 400> digits{};
  std::to_chars(digits.data(), &digits.back(), constant.toDouble(), std::chars_format::fixed);
  const std::string text = digits.data();
  return text.find('.') == std::string::npos ? text + ".0" : text;
}

// A leaf within an argument goes by its place among all leaves.
std::string size_code(const graph::ModelGraph& graph, const CallForm& form, graph::InputSize size) {
  const auto leaf =
      std::ranges::find(form.inputs, &graph.inputs[size.input], &CallForm::Leaf::port);
  const bool is_argument = std::ranges::count(form.argument_names, leaf->path) != 0;
  return concat(is_argument ? concat("L['", leaf->path, "']")
                            : concat("L['flat_args'][", leaf - form.inputs.begin(), "]"),
                size.dim ? concat(".size()[", *size.dim, "]") : "");
}

std::string condition_code(const graph::ModelGraph& graph, const CallForm& form,
                           const graph::SizeCondition& condition) {
  std::vector<std::string> stack;
  for (const graph::SizeTerm& term : condition.terms) {
    if (term.function == nullptr) {
      stack.push_back(term.size ? size_code(graph, form, *term.size)
                                : constant_code(term.constant));
      continue;
    }
    const auto* spelling = std::ranges::find(kSpellings, term.function, [](const Spelling& one) {
      return graph::find_scalar_function(one.function, one.count);
    });
    if (spelling == kSpellings.end())
      refuse("a .pt2 file cannot check the condition ", in_quotes(condition.text));
    std::string code = concat(spelling->before, "(", stack[stack.size() - term.count]);
    if (term.count == 2) code.append(spelling->between).append(stack.back());
    stack.resize(stack.size() - term.count);
    stack.push_back(code + ")");
  }
  return stack.back();
}

}  // namespace

std::vector<std::string> guards_of(const graph::ModelGraph& graph, const CallForm& form) {
  std::vector<std::string> guards;
  std::set<std::string> known;
  const auto add = [&](const std::string& guard) {
    if (known.insert(guard).second) guards.push_back(guard);
  };
  std::set<size_t> seen;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const graph::SlotType& type = graph.body.types[graph.inputs[input].value.slot];
    for (int64_t dim = 0; dim < std::ssize(type.sizes); ++dim) {
      const std::optional<size_t> index = type.sizes[dim].symbol;
      if (!index || !seen.insert(*index).second) continue;
      const graph::SizeSymbol& symbol = graph.symbols[*index];
      const bool is_tensor = type.kind == graph::SlotType::Kind::tensor;
      const std::string size =
          size_code(graph, form, {input, is_tensor ? std::optional(dim) : std::nullopt});
      // Python checks no least size below 3. A program of its own has always let 0 pass.
      const int64_t min = symbol.range.min;
      if (min == 2 || (min == 1 && symbol.expression.empty()))
        add(concat("(", size, " >= ", min, ")"));
      if (symbol.step > 1) add(concat("((", size, " % ", symbol.step, ") == 0)"));
    }
  }
  for (const graph::SizeCondition& condition : graph.conditions)
    add(condition_code(graph, form, condition));
  return guards;
}

}  // namespace firesteel::detail::pt2

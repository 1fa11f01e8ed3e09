#include "firesteel/formats/pt2_writer/size_json.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/formats/pt2/pt2_expressions.h"
#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

Dict tensor_json(c10::ScalarType dtype, bool requires_grad, Value::List sizes, Value::List strides,
                 int64_t offset) {
  Dict json{{"dtype", number_of(dtype)},
            {"requires_grad", requires_grad},
            {"device", Dict{{"type", "cpu"}, {"index", {}}}},
            {"storage_offset", tagged("as_int", offset)},
            {"layout", kStridedLayout}};
  json["sizes"] = std::move(sizes);
  json["strides"] = std::move(strides);
  return json;
}

Value::List fixed_sizes_json(at::IntArrayRef sizes) {
  Value::List json;
  for (const int64_t size : sizes) json.emplace_back(tagged("as_int", size));
  return json;
}

Dict expression_json(std::string expression, Value hint = {}) {
  return tagged("as_expr", Dict{{"expr_str", std::move(expression)}, {"hint", std::move(hint)}});
}

Dict range_json(Value min, std::optional<int64_t> max) {
  return {{"min_val", std::move(min)}, {"max_val", max ? Value(*max) : Value()}};
}

}  // namespace

Dict tagged(std::string_view tag, Value value) {
  Dict one;
  one[tag] = std::move(value);
  return one;
}

Dict fixed_tensor_json(c10::ScalarType dtype, bool requires_grad, at::IntArrayRef sizes,
                       at::IntArrayRef strides, int64_t offset) {
  return tensor_json(dtype, requires_grad, fixed_sizes_json(sizes), fixed_sizes_json(strides),
                     offset);
}

// PyTorch's own names have two or three digits.
std::string SizeWriter::name_of(size_t symbol) const {
  const std::string& expression = graph_.symbols[symbol].expression;
  if (!expression.empty()) return std::string(symbol_in(expression));
  return concat("s", symbol + (graph_.recorded_ranges.empty() ? 0 : 1000));
}

std::string SizeWriter::note_symbols(const std::string& expression) {
  for (size_t at = 0; (at = expression.find("Symbol(", at)) != std::string::npos; ++at)
    written_.emplace(symbol_in(std::string_view(expression).substr(at)));
  return expression;
}

std::string SizeWriter::expression_of(size_t symbol) {
  const graph::SizeSymbol& known = graph_.symbols[symbol];
  if (!known.expression.empty()) return note_symbols(known.expression);
  const bool is_positive = !known.name.empty() && known.range.min > 0;
  return note_symbols(concat("Symbol('", name_of(symbol), is_positive ? "', positive=True" : "'",
                             ", integer=True)"));
}

// Whatever traces the program again would take an example of 1 for a fixed size.
int64_t SizeWriter::example_of(const graph::SlotSize& size) const {
  if (!size.symbol || size.example != 1 || !graph_.conditions.empty()) return size.example;
  const graph::SizeSymbol& symbol = graph_.symbols[*size.symbol];
  return symbol.expression.empty() ? std::min<int64_t>(2, symbol.range.max.value_or(2)) : 1;
}

Dict SizeWriter::product_json(std::span<const graph::SlotSize> factors) {
  uint64_t fixed = 1;  // Unsigned, since the sizes of a damaged file may overflow.
  uint64_t example = 1;
  bool has_example = true;
  std::vector<std::string> terms;
  for (const graph::SlotSize& factor : factors) {
    example *= example_of(factor);
    if (factor.symbol) {
      const graph::SizeSymbol& symbol = graph_.symbols[*factor.symbol];
      has_example &= !symbol.follows_values || symbol.expression.empty();
      terms.push_back(expression_of(*factor.symbol));
    } else {
      fixed *= factor.example;
    }
  }
  if (terms.empty() || fixed == 0) return tagged("as_int", fixed);
  if (fixed != 1) terms.push_back(concat("Integer(", fixed, ")"));
  return expression_json(terms.size() == 1 ? terms[0] : concat("Mul(", c10::Join(", ", terms), ")"),
                         has_example ? Value(tagged("as_int", example)) : Value());
}

Dict SizeWriter::json_of(const graph::SlotType& type) {
  using enum graph::SlotType::Kind;
  if (type.kind == integer) return product_json(type.sizes);
  if (type.kind != tensor) {
    if (!type.expression.empty()) return expression_json(note_symbols(type.expression));
    const std::string unknown = concat("Symbol('zf", unknown_numbers_++, "', real=True)");
    return expression_json(type.kind == real ? unknown : concat("Unequality(", unknown, ", 0)"));
  }
  Value::List sizes;
  Value::List strides;  // A graph does not know them, and these are of a contiguous tensor.
  for (size_t dim = 0; dim < type.sizes.size(); ++dim) {
    sizes.emplace_back(product_json(std::span(type.sizes).subspan(dim, 1)));
    if (const std::optional<size_t> symbol = type.sizes[dim].symbol) of_tensors_.insert(*symbol);
    strides.emplace_back(product_json(std::span(type.sizes).subspan(dim + 1)));
  }
  const bool can_have_gradient = isFloatingType(type.dtype) || isComplexType(type.dtype);
  return tensor_json(type.dtype, type.requires_grad && can_have_gradient, std::move(sizes),
                     std::move(strides), 0);
}

Dict SizeWriter::range_constraints(bool has_all_inputs) const {
  // Python cannot load a symbol that has no range.
  Dict ranges;
  for (size_t i = 0; i < unknown_numbers_; ++i) ranges[concat("zf", i)] = range_json({}, {});
  for (const auto& [name, range] : graph_.recorded_ranges) {
    const bool is_derived = name.find_first_of("*+-") != std::string::npos;
    if (is_derived ? has_all_inputs : written_.contains(name)) ranges[name] = range;
  }
  for (size_t i = 0; i < graph_.symbols.size(); ++i) {
    const graph::SizeSymbol& symbol = graph_.symbols[i];
    const std::string name = name_of(i);
    if (!written_.contains(name)) continue;
    if (symbol.name.empty()) {
      if (symbol.expression.empty())
        ranges[name] = range_json(of_tensors_.contains(i) ? Value(0) : Value(), {});
      continue;
    }
    // Python checks no least size below 3, and its reasoning on sizes may need the 2 that it wrote.
    const bool keeps_min = ranges.contains(name) && symbol.range.min <= 1;
    ranges[name] = range_json(keeps_min ? object_at(ranges, name).at("min_val") : symbol.range.min,
                              symbol.range.max);
  }
  return ranges;
}

}  // namespace firesteel::detail::pt2

#include "firesteel/formats/pt2/pt2_sizes.h"

#include <map>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_expressions.h"
#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

// PyTorch traces a dynamic size as if it were never 0 or 1, to spare itself the cases of
// broadcasting. The operators decide those anew at each run, so the assumption is not needed.
bool only_rules_out_one(std::string_view guard) {
  const bool is_about_size =
      guard.find(" and ") == std::string_view::npos && guard.find('%') == std::string_view::npos;
  return is_about_size &&
         (guard.ends_with(" != 1") || guard.ends_with(" >= 2") || guard.starts_with("1 != "));
}

bool is_about_layout(std::string_view guard) {
  return guard.find(".stride()") != std::string_view::npos ||
         guard.find(".storage_offset()") != std::string_view::npos;
}

class SizeReader {
 public:
  SizeReader(graph::ModelGraph& graph, const Dict& program)
      : graph_(graph),
        program_(program),
        body_(object_at(object_at(program, "graph_module"), "graph")) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      inputs_[graph.inputs[i].path] = i;
      // A strict export's guards count the arguments, whose slots follow those of the weights.
      inputs_[concat("flat_args.", graph.inputs[i].value.slot - graph.weights.size())] = i;
    }
  }

  // `input` is its index if it is an input.
  void describe(graph::ModelPort& port, const std::string& value, std::optional<size_t> input) {
    if (const Value* meta = object_at(body_, "tensor_values").find(value)) {
      port.dtype = dtype_of(meta->as<Dict>().at("dtype"));
      const Value::List& sizes = list_at(meta->as<Dict>(), "sizes");
      if (sizes.size() > kMaxDimensions)
        refuse(in_quotes(port.name), " has ", sizes.size(), " dimensions; the limit is ",
               kMaxDimensions);
      for (const Value& size : sizes)
        port.sizes.push_back(range_of(size, input, std::ssize(port.sizes)));
    } else if (input) {
      const Value* size = object_at(body_, "sym_int_values").find(value);
      if (size == nullptr)
        refuse("its input ", in_quotes(port.name), " is neither a tensor nor an int");
      port.sizes.push_back(range_of(*size, input, std::nullopt));
    }
  }

  // Each symbol takes its name and its range from the first input that has it.
  void name_symbols() {
    std::set<std::string> taken;
    for (size_t input = 0; input < graph_.inputs.size(); ++input) {
      const graph::ModelPort& port = graph_.inputs[input];
      const std::vector<graph::SlotSize>& sizes = graph_.body.types[port.value.slot].sizes;
      if (sizes.size() != port.sizes.size())
        refuse("it gives its input ", in_quotes(port.name), " two shapes");
      for (size_t dim = 0; dim < sizes.size(); ++dim) {
        const std::optional<size_t> symbol = sizes[dim].symbol;
        if (!symbol || !graph_.symbols[*symbol].name.empty()) continue;
        std::string name = input + dim == 0 ? "batch" : concat(port.name, "_", dim);
        if (port.dtype == c10::ScalarType::Undefined) name = port.name;
        while (!taken.insert(name).second) name += '_';
        graph_.symbols[*symbol].name = name;
        graph_.symbols[*symbol].range = port.sizes[dim];
      }
    }
  }

  void add_conditions() {
    const auto by_path = [&](const std::string& path, std::optional<int64_t> dim) {
      return find_size(path, dim);
    };
    const auto by_symbol = [&](std::string_view symbol) {
      const auto found = symbols_.find(symbol);
      return found == symbols_.end() ? std::nullopt : std::optional(named(found->second));
    };
    const SizeLookup lookup{by_path, by_symbol};
    for (const auto& [size, expression] : derived_) {
      if (auto condition = parse_expression(expression, lookup)) {
        require_equal(size, std::move(*condition));
      } else {
        require_linear(size, expression);
      }
    }
    const Value* guards = program_.find("guards_code");
    if (guards == nullptr) return;
    bool is_understood = true;
    for (const Value& guard : guards->as<Value::List>("guards_code")) {
      const std::string& code = guard.as<std::string>("a guard");
      if (only_rules_out_one(code) || is_about_layout(code)) continue;
      if (auto condition = parse_expression(code, lookup)) {
        if (!is_within_range(*condition)) graph_.conditions.push_back(std::move(*condition));
      } else if (std::exchange(is_understood, false)) {
        // It held for the example, and nothing is known of other sizes.
        for (const auto& [size, example] : examples_) {
          require_equal(size, {concat(example, ", as in the example, since the assumption ",
                                      in_quotes(code), " cannot be checked"),
                               {{.constant = example}}});
        }
      }
    }
  }

 private:
  NamedSize named(const graph::InputSize& size) const {
    const std::string& name = graph_.inputs[size.input].name;
    return {size, size.dim ? concat(name, ".size(", *size.dim, ")") : name};
  }

  // Whether it says only that a size is at least what its range starts with.
  bool is_within_range(const graph::SizeCondition& condition) const {
    const std::vector<graph::SizeTerm>& terms = condition.terms;
    if (terms.size() != 3 || !terms[1].constant.isInt() ||
        terms[2].function != graph::find_scalar_function("ge", 2)) {
      return false;
    }
    const std::optional<graph::InputSize>& size = terms[0].size;
    return size &&
           graph_.inputs[size->input].sizes[size->dim.value_or(0)].min >= terms[1].constant.toInt();
  }

  void require_equal(const graph::InputSize& size, graph::SizeCondition other) {
    other.text = concat(named(size).text, " == ", other.text);
    other.terms.push_back({.size = size});
    other.terms.push_back({.function = graph::find_scalar_function("eq", 2), .count = 2});
    graph_.conditions.push_back(std::move(other));
  }

  // For a size such as `3 * Dim("k", max=5) + 1`, where no input has the size k itself.
  void require_linear(const graph::InputSize& size, std::string_view expression) {
    const auto number_at = [&](size_t start) {
      const std::string_view rest = expression.substr(expression.find("Integer(", start) + 8);
      return std::string(rest.substr(0, rest.find(')')));
    };
    const size_t root = expression.find("Symbol(");
    if (root == std::string_view::npos || root != expression.rfind("Symbol(")) return;
    const bool has_offset =
        expression.starts_with("Add(") && expression.find("Integer(", root) != std::string::npos;
    const std::string_view head = expression.substr(has_offset ? 4 : 0);
    const bool has_factor = head.starts_with("Mul(Integer(");
    if (!has_factor && !head.starts_with("Symbol(")) return;
    const std::string rest = has_offset ? concat("((L['x']) - ", number_at(root), ')') : "(L['x'])";
    const std::string factor = has_factor ? number_at(0) : "1";

    const graph::SizeRange range = range_of(symbol_in(expression.substr(root)));
    std::vector<std::string> codes = {concat(rest, " % ", factor, " == 0")};
    if (range.min > 1) codes.push_back(concat(rest, " // ", factor, " >= ", range.min));
    if (range.max) codes.push_back(concat(rest, " // ", factor, " <= ", *range.max));
    const auto by_path = [&](const std::string&, std::optional<int64_t>) {
      return std::optional(named(size));
    };
    const auto by_symbol = [](std::string_view) { return std::optional<NamedSize>(); };
    for (const std::string& code : codes) {
      if (auto condition = parse_expression(code, {by_path, by_symbol}))
        graph_.conditions.push_back(std::move(*condition));
    }
  }

  // A guard reaches an argument of `**kwargs` through that name, and one of `*args` by its index.
  std::optional<NamedSize> find_size(std::string path, std::optional<int64_t> dim) const {
    auto found = inputs_.find(path);
    if (const size_t dot = path.find('.'); found == inputs_.end() && dot != std::string::npos) {
      found = inputs_.find(path.substr(dot + 1));
      if (found == inputs_.end()) found = inputs_.find(path.replace(dot, 1, "_"));
    }
    if (found == inputs_.end()) return {};
    const graph::ModelPort& port = graph_.inputs[found->second];
    const bool is_tensor = port.dtype != c10::ScalarType::Undefined;
    if (is_tensor ? !dim || *dim >= std::ssize(port.sizes) : dim.has_value()) return {};
    return named({found->second, dim});
  }

  graph::SizeRange range_of(const Value& json, std::optional<size_t> input,
                            std::optional<int64_t> dim) {
    const Tagged size(json);
    if (size.tag == "as_int") return {size.value.as<int64_t>("a size"), size.value.as<int64_t>()};
    if (!input) return {};
    const graph::InputSize place{*input, dim};
    const Dict& fields = size.value.as<Dict>("a size");
    if (const Value* hint = fields.find("hint"); hint != nullptr && !hint->is_null())
      examples_.emplace_back(place, Tagged(*hint).value.as<int64_t>("an example's size"));

    const std::string& expression = text_at(fields, "expr_str");
    const std::string symbol(symbol_in(expression));
    if (symbol.empty() || !symbols_.emplace(symbol, place).second)
      derived_.emplace_back(place, expression);
    return range_of(symbol);
  }

  graph::SizeRange range_of(std::string_view symbol) const {
    graph::SizeRange range{.min = 1};
    if (const Value* bounds = object_at(program_, "range_constraints").find(symbol)) {
      const Value& min = bounds->as<Dict>().at("min_val");
      const Value& max = bounds->as<Dict>().at("max_val");
      range.min = min.is_null() ? std::numeric_limits<int64_t>::min() : min.as<int64_t>("a bound");
      if (range.min == 2) range.min = 1;  // See `only_rules_out_one`.
      constexpr int64_t kAsGoodAsNone = int64_t{1} << 62;
      if (!max.is_null() && max.as<int64_t>("a bound") < kAsGoodAsNone)
        range.max = max.as<int64_t>();
    }
    return range;
  }

  graph::ModelGraph& graph_;
  const Dict& program_;
  const Dict& body_;
  std::map<std::string, size_t> inputs_;
  std::map<std::string, graph::InputSize, std::less<>> symbols_;   // Where each is first seen.
  std::vector<std::pair<graph::InputSize, std::string>> derived_;  // Those that follow from others.
  std::vector<std::pair<graph::InputSize, int64_t>> examples_;
};

}  // namespace

void read_sizes(graph::ModelGraph& graph, const Dict& program,
                const std::vector<std::string>& input_values,
                const std::vector<std::string>& output_values) {
  SizeReader reader(graph, program);
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    reader.describe(graph.inputs[i], input_values[i], i);
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    reader.describe(graph.outputs[i], output_values[i], std::nullopt);
  reader.name_symbols();
  reader.add_conditions();
  graph.recorded_ranges = object_at(program, "range_constraints");
}

}  // namespace firesteel::detail::pt2

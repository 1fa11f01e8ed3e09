#include "firesteel/backends/xla/stablehlo/writer.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace firesteel::detail::xla::stablehlo {
namespace {

std::string name(Writer::Id value) {
  return std::string("%").append(std::to_string(static_cast<uint32_t>(value)));
}

std::string name_list(const Writer::Ids& values) {
  std::string text;
  for (const Writer::Id value : values) {
    text += (text.empty() ? "" : ", ") + name(value);
  }
  return text;
}

// MLIR spells infinities and NaN as bit patterns.
std::string non_finite_literal(ElementType element, double value) {
  const auto pick = [&](const char* nan, const char* positive, const char* negative) {
    if (std::isnan(value)) {
      return nan;
    }
    return value > 0 ? positive : negative;
  };
  switch (element) {
    case ElementType::f8e4m3fn:
      return "0x7F";
    case ElementType::f8e5m2:
      return pick("0x7E", "0x7C", "0xFC");
    case ElementType::f16:
      return pick("0x7E00", "0x7C00", "0xFC00");
    case ElementType::bf16:
      return pick("0x7FC0", "0x7F80", "0xFF80");
    case ElementType::f32:
    case ElementType::c64:
      return pick("0x7FC00000", "0x7F800000", "0xFF800000");
    default:
      return pick("0x7FF8000000000000", "0x7FF0000000000000", "0xFFF0000000000000");
  }
}

std::string real_literal(ElementType element, double value) {
  if (!std::isfinite(value)) {
    return non_finite_literal(element, value);
  }
  std::array<char, 32> digits{};
  char* const end =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::scientific).ptr;
  std::string text(digits.data(), end);
  if (text.find('.') == std::string::npos) {
    text.insert(text.find('e'), ".0");
  }
  return text;
}

// In the dialect of Shardy, XLA's partitioner. The mesh has one axis.
std::string sharding(const RankedType& type, bool by_rows) {
  std::string dims;
  for (size_t dim = 0; dim < type.shape.size(); ++dim) {
    dims += dim > 0 ? ", {}" : by_rows ? R"({"replica"})" : "{}";
  }
  return "#sdy.sharding<@mesh, [" + dims + "]>";
}

}  // namespace

Writer::Id Writer::define(RankedType type) {
  types_.push_back(std::move(type));
  return static_cast<Id>(types_.size() - 1);
}

std::string Writer::type_list(const Ids& values) const {
  std::string text;
  for (const Id value : values) {
    text += (text.empty() ? "" : ", ") + to_string(type(value));
  }
  return text;
}

void Writer::line(std::string_view text) {
  open_blocks_.back().append(2 * (open_blocks_.size() + 1), ' ').append(text).push_back('\n');
}

Writer::Ids Writer::define_all(std::vector<RankedType> types) {
  Ids defined;
  for (RankedType& each : types) defined.push_back(define(std::move(each)));
  return defined;
}

// The type of a parameter or a result, with its attributes.
std::string Writer::declare(Id value, std::optional<size_t> donated_to, bool in_parts) const {
  std::string attributes;
  if (partitions_ > 1) attributes = "sdy.sharding = " + sharding(type(value), in_parts);
  if (donated_to) {
    attributes += attributes.empty() ? "" : ", ";
    attributes += "tf.aliasing_output = " + std::to_string(*donated_to) + " : i32";
  }
  return type_list({value}) + (attributes.empty() ? "" : " {" + attributes + "}");
}

Writer::Id Writer::parameter(RankedType type, std::optional<size_t> donated_to, bool in_parts) {
  const Id value = define(std::move(type));
  parameters_ += parameters_.empty() ? "\n      " : ",\n      ";
  parameters_ += name(value) + ": " + declare(value, donated_to, in_parts);
  return value;
}

Writer::Id Writer::constant(RankedType type, std::string_view literal) {
  const Id value = define(std::move(type));
  line(name(value).append(" = stablehlo.constant dense<").append(literal) +
       "> : " + type_list({value}));
  return value;
}

Writer::Id Writer::integer_constant(RankedType type, int64_t value) {
  switch (type.element) {
    case ElementType::i1:
      return constant(std::move(type), value != 0 ? "true" : "false");
    case ElementType::ui64:
      return constant(std::move(type), std::to_string(static_cast<uint64_t>(value)));
    default:
      return constant(std::move(type), std::to_string(value));
  }
}

Writer::Id Writer::real_constant(RankedType type, double value) {
  std::string literal = real_literal(type.element, value);
  if (type.element == ElementType::c64 || type.element == ElementType::c128) {
    literal = std::string("(").append(literal).append(", 0.0)");
  }
  return constant(std::move(type), literal);
}

Writer::Id Writer::dense_constant(RankedType type, std::string_view bytes) {
  static constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string literal = "\"0x";
  for (const char byte : bytes) {
    literal += kDigits[static_cast<uint8_t>(byte) / 16];
    literal += kDigits[static_cast<uint8_t>(byte) % 16];
  }
  return constant(std::move(type), literal + '"');
}

Writer::Ids Writer::operation(const OpForm& form, std::span<const int64_t> attributes,
                              const Ids& operands, std::vector<RankedType> results,
                              const std::vector<WrittenBlock>& regions) {
  Ids defined = define_all(std::move(results));
  std::string text = name_list(defined) + " = \"" + form.name() + "\"(" + name_list(operands) + ")";
  for (size_t i = 0; i < regions.size(); ++i) {
    text += (i == 0 ? " (" : ", ") + regions[i].text + (i + 1 == regions.size() ? ")" : "");
  }
  if (const std::string filled = form.format_attributes(attributes); !filled.empty()) {
    text += " {" + filled + "}";
  }
  line(text + " : (" + type_list(operands) + ") -> (" + type_list(defined) + ")");
  return defined;
}

Writer::Id Writer::split_rows(Id value) {
  const Id split = define(type(value));
  line(name(split) + " = \"sdy.sharding_constraint\"(" + name(value) + ") {sharding = " +
       sharding(type(value), true) + "} : (" + type_list({value}) + ") -> " + type_list({value}));
  return split;
}

Writer::Ids Writer::call(const std::string& callee, const std::string& definition,
                         const Ids& arguments, std::vector<RankedType> results) {
  callees_.try_emplace(callee, definition);
  Ids defined = define_all(std::move(results));
  line(name_list(defined) + " = \"func.call\"(" + name_list(arguments) + ") {callee = @" + callee +
       "} : (" + type_list(arguments) + ") -> (" + type_list(defined) + ")");
  return defined;
}

Writer::Ids Writer::begin_block(std::vector<RankedType> arguments) {
  Ids defined;
  std::string header;
  for (RankedType& argument : arguments) {
    defined.push_back(define(std::move(argument)));
    header += (header.empty() ? "" : ", ") + name(defined.back());
    header += ": " + type_list({defined.back()});
  }
  open_blocks_.push_back("{ ^entry(" + header + "):\n");
  return defined;
}

Writer::WrittenBlock Writer::end_block(const Ids& results) {
  line("\"stablehlo.return\"(" + name_list(results) + ") : (" + type_list(results) + ") -> ()");
  WrittenBlock block{std::move(open_blocks_.back())};
  open_blocks_.pop_back();
  block.text.append(2 * (open_blocks_.size() + 1), ' ').push_back('}');
  return block;
}

std::string Writer::finish_function(const Ids& results, const std::vector<bool>& in_parts) const {
  std::string declared;
  for (size_t i = 0; i < results.size(); ++i) {
    declared += i == 0 ? "" : ", ";
    declared += declare(results[i], std::nullopt, i < in_parts.size() && in_parts[i]);
  }
  return "(" + parameters_ + ") -> (" + declared + ") {\n" + open_blocks_.front() +
         "    \"func.return\"(" + name_list(results) + ") : (" + type_list(results) +
         ") -> ()\n  }\n";
}

std::string Writer::finish(const Ids& results, const std::vector<bool>& in_parts) const {
  std::string text = "module @firesteel {\n";
  if (partitions_ > 1) {
    const std::string count = std::to_string(partitions_);
    text = "module @firesteel attributes {mhlo.num_partitions = " + count +
           " : i32, mhlo.num_replicas = 1 : i32} {\n  sdy.mesh @mesh = <[\"replica\"=" + count +
           "]>\n";
  }
  text += "  func.func public @main" + finish_function(results, in_parts);
  for (const auto& [callee, definition] : callees_) {
    text.append("  func.func private @").append(callee).append(definition);
  }
  return text + "}\n";
}

}  // namespace firesteel::detail::xla::stablehlo

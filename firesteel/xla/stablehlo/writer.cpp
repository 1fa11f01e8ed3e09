#include "firesteel/xla/stablehlo/writer.h"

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

}  // namespace

Writer::Id Writer::define(TensorType type) {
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

Writer::Id Writer::parameter(TensorType type, std::optional<size_t> donated_to) {
  const Id value = define(std::move(type));
  parameters_ += parameters_.empty() ? "\n      " : ",\n      ";
  parameters_ += name(value) + ": " + type_list({value});
  if (donated_to) {
    parameters_ += " {tf.aliasing_output = " + std::to_string(*donated_to) + " : i32}";
  }
  return value;
}

Writer::Id Writer::constant(TensorType type, std::string_view literal) {
  const Id value = define(std::move(type));
  line(name(value).append(" = stablehlo.constant dense<").append(literal) +
       "> : " + type_list({value}));
  return value;
}

Writer::Id Writer::integer_constant(TensorType type, int64_t value) {
  switch (type.element) {
    case ElementType::i1:
      return constant(std::move(type), value != 0 ? "true" : "false");
    case ElementType::ui64:
      return constant(std::move(type), std::to_string(static_cast<uint64_t>(value)));
    default:
      return constant(std::move(type), std::to_string(value));
  }
}

Writer::Id Writer::real_constant(TensorType type, double value) {
  std::string literal = real_literal(type.element, value);
  if (type.element == ElementType::c64 || type.element == ElementType::c128) {
    literal = std::string("(").append(literal).append(", 0.0)");
  }
  return constant(std::move(type), literal);
}

Writer::Id Writer::dense_constant(TensorType type, std::string_view bytes) {
  static constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string literal = "\"0x";
  for (const char byte : bytes) {
    literal += kDigits[static_cast<uint8_t>(byte) / 16];
    literal += kDigits[static_cast<uint8_t>(byte) % 16];
  }
  return constant(std::move(type), literal + '"');
}

Writer::Ids Writer::operation(const OpForm& form, std::span<const int64_t> attributes,
                              const Ids& operands, std::vector<TensorType> results,
                              const std::vector<Block>& regions) {
  Ids defined;
  for (TensorType& result : results) {
    defined.push_back(define(std::move(result)));
  }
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

Writer::Ids Writer::begin_block(std::vector<TensorType> arguments) {
  Ids defined;
  std::string header;
  for (TensorType& argument : arguments) {
    defined.push_back(define(std::move(argument)));
    header += (header.empty() ? "" : ", ") + name(defined.back());
    header += ": " + type_list({defined.back()});
  }
  open_blocks_.push_back("{ ^entry(" + header + "):\n");
  return defined;
}

Writer::Block Writer::end_block(const Ids& results) {
  line("\"stablehlo.return\"(" + name_list(results) + ") : (" + type_list(results) + ") -> ()");
  Block block{std::move(open_blocks_.back())};
  open_blocks_.pop_back();
  block.text.append(2 * (open_blocks_.size() + 1), ' ').push_back('}');
  return block;
}

std::string Writer::finish(const Ids& results) const {
  return "module @firesteel {\n  func.func public @main(" + parameters_ + ") -> (" +
         type_list(results) + ") {\n" + open_blocks_.front() + "    \"func.return\"(" +
         name_list(results) + ") : (" + type_list(results) + ") -> ()\n  }\n}\n";
}

}  // namespace firesteel::detail::xla::stablehlo

#include "firesteel/formats/pt2_writer/python_names.h"

#include <c10/util/StringUtil.h>

#include <algorithm>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::pt2 {
namespace {

constexpr std::string_view kKeywords =
    " False None True and as assert async await break class continue def del elif else except"
    " finally for from global if import in is lambda nonlocal not or pass raise return try while"
    " with yield ";
// What the code that PyTorch generates reads beside its variables.
constexpr std::string_view kGeneratedNames =
    " self torch math operator pytree fx_pytree device inf nan getattr complex ";
constexpr std::string_view kModuleAttributes =
    " add_module apply bfloat16 buffers children compile cpu cuda double eval extra_repr float"
    " forward half ipu load_state_dict modules mtia named_buffers named_children named_modules"
    " named_parameters parameters requires_grad_ share_memory state_dict to to_empty train training"
    " type xpu zero_grad ";
constexpr std::string_view kGraphModuleAttributes =
    " code graph meta range_constraints recompile validate_inputs ";

bool is_among(std::string_view word, std::string_view words) {
  return word.find(' ') == std::string_view::npos &&
         words.find(concat(" ", word, " ")) != std::string_view::npos;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

bool breaks_string(char c) { return c == '"' || c == '\\' || static_cast<uint8_t>(c) < ' '; }

}  // namespace

std::string PythonNames::take(std::string_view wanted) {
  std::string stem(wanted);
  std::ranges::replace_if(stem, [](char c) { return !is_letter(c) && !is_digit(c); }, '_');
  if (stem.empty() || is_digit(stem[0])) stem.insert(0, "_");
  if (is_among(stem, kKeywords) || is_among(stem, kGeneratedNames)) stem += '_';
  return taken_.insert(stem).second ? stem : numbered(stem);
}

std::string PythonNames::numbered(std::string_view stem) {
  std::string name;
  while (name.empty() || !taken_.insert(name).second) name = concat(stem, "_", ++count_);
  return name;
}

void require_python_attributes(const graph::ModelGraph& graph) {
  for (const graph::ModelWeight& weight : graph.weights) {
    bool is_first = true;
    for (const std::string_view part : c10::split(weight.name, '.')) {
      const bool is_taken =
          is_among(part, kModuleAttributes) ||
          (std::exchange(is_first, false) && is_among(part, kGraphModuleAttributes));
      if (is_taken || std::ranges::any_of(part, breaks_string)) {
        refuse("a module in Python cannot hold the weight ", in_quotes(weight.name), ", since ",
               in_quotes(part),
               is_taken ? " is the name of one of its own attributes"
                        : " has a quote, a backslash or a control character",
               "; register it under another name");
      }
    }
  }
}

}  // namespace firesteel::detail::pt2

#include "firesteel/core/command_line.h"

#include <unistd.h>

#include <algorithm>
#include <string_view>

namespace firesteel::detail {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> with_inherited(std::vector<std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const auto& own) { return own.starts_with(name); })) {
      variables.emplace_back(text);
    }
  }
  return variables;
}

}  // namespace

CommandLine::CommandLine(std::vector<std::string> command, std::vector<std::string> variables)
    : command_(std::move(command)),
      variables_(with_inherited(std::move(variables))),
      arguments_(c_strings(command_)),
      environment_(c_strings(variables_)) {}

}  // namespace firesteel::detail

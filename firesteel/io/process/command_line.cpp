#include "firesteel/io/process/command_line.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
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

std::vector<std::string> records_of(pid_t process, const char* name, char end) {
  std::vector<std::string> records;
  std::ifstream file("/proc/" + std::to_string(process) + '/' + name);
  for (std::string record; std::getline(file, record, end);) records.push_back(record);
  return records;
}

pid_t parent_of(pid_t process) {
  constexpr std::string_view kField = "PPid:";
  for (const std::string& line : records_of(process, "status", '\n')) {
    if (line.starts_with(kField)) return std::stoi(line.substr(kField.size()));
  }
  return 0;
}

}  // namespace

CommandLine::CommandLine(std::vector<std::string> command, std::vector<std::string> variables)
    : command_(std::move(command)),
      variables_(with_inherited(std::move(variables))),
      arguments_(c_strings(command_)),
      environment_(c_strings(variables_)) {}

std::vector<std::string> command_of(pid_t process) { return records_of(process, "cmdline", '\0'); }

std::vector<std::string> variables_of(pid_t process) {
  return records_of(process, "environ", '\0');
}

std::vector<pid_t> ancestors() {
  std::vector<pid_t> line;
  for (pid_t process = getppid(); process > 0; process = parent_of(process))
    line.push_back(process);
  return line;
}

}  // namespace firesteel::detail

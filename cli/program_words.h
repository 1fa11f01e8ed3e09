#pragma once

// The program that a command starts, and its arguments. CLI11 would read a word such as `[64,128]`
// as a list, so each of the program's words is marked before it parses, and unmarked after.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <vector>

namespace firesteel::cli {

inline constexpr const char* kProgramOption = "PROGRAM";
/// No argument can hold it.
inline constexpr char kWordMark = '\0';

inline bool is_marked(const std::string& word) { return word.starts_with(kWordMark); }

/// Lets `command` take a program and its arguments, which reach `words` byte for byte.
inline void add_program(CLI::App& command, std::vector<std::string>& words) {
  command.add_option(kProgramOption, words, "The program and its arguments, after --")
      ->required()
      ->transform([](std::string word) { return word.erase(0, is_marked(word) ? 1 : 0); });
}

/// As `app.parse(argc, argv)`.
inline void parse_arguments(CLI::App& app, int argc, char** argv) {
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const auto starts_program = [&](const CLI::App* command) {
    return !words.empty() && command->get_name() == words[0] &&
           command->get_option_no_throw(kProgramOption) != nullptr;
  };
  if (!app.get_subcommands(starts_program).empty()) {
    const auto dashes = std::ranges::find(words, "--");
    // Without `--`, they are the words that are neither an option nor its value.
    const auto is_programs = [&](auto word) {
      if (dashes != words.end()) return word > dashes;
      const bool is_value = word[-1].starts_with('-') && word[-1].find('=') == std::string::npos;
      return !is_value && !word->starts_with('-');
    };
    for (auto word = words.begin() + 1; word != words.end(); ++word) {
      if (is_programs(word)) word->insert(0, 1, kWordMark);
    }
  }
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ExtrasError&) {
    // Its message would end at the first mark.
    if (std::ranges::none_of(app.remaining(true), is_marked)) throw;
    throw CLI::ValidationError("expected only options before --, and the program after it");
  }
}

}  // namespace firesteel::cli

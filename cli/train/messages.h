#pragma once

#include <firesteel/firesteel.h>

#include <iostream>

namespace firesteel::cli::train {

/// Ends the command with this message.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Error(c10::str("train: ", parts...));
}

/// Writes a line to stderr, once for all ranks.
template <class... Parts>
void say(const Parts&... parts) {
  if (!distributed::is_main_process()) return;
  const Error line(c10::str("firesteel: ", parts...));  // It makes names safe for a terminal.
  std::cerr << line.what() << '\n';
}

/// The message, without LibTorch's stack trace.
inline std::string cause_of(const std::exception& error) {
  const auto* const from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
}

/// The first few names, in quotes.
inline std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kShown = 12;
  std::string text = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) {
    text += c10::str(i == 0 ? "'" : ", '", names[i], "'");
  }
  return names.size() > kShown ? c10::str(text, " and ", names.size() - kShown, " more") : text;
}

inline bool among(std::string_view name, const std::vector<std::string>& names) {
  return std::ranges::find(names, name) != names.end();
}

/// The library's messages name options as C++ does. This turns ".skip_lines = 2" into
/// "--skip-lines 2", for the options that have such a flag.
std::string with_flags(std::string message);

}  // namespace firesteel::cli::train

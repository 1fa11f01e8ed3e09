#include "firesteel/formats/hub/settings.h"

#include <fstream>
#include <iomanip>
#include <iostream>

#include "firesteel/core/text.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::hub {
namespace {

std::string setting(const char* name, const std::string& otherwise = "") {
  return optional_variable(name).value_or(otherwise);
}

bool is_on(const char* name) {
  const std::string value = lower_case(setting(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// A file of settings, unlike a shell, leaves "~", "$NAME" and "${NAME}" in a value.
Path path_setting(const char* name, const Path& otherwise) {
  Path path;
  for (const Path& part : Path(setting(name))) {
    std::string variable = path.empty() && part == "~" ? "$HOME" : part.string();
    std::erase_if(variable, [](char c) { return c == '{' || c == '}'; });
    const Path value =
        variable.starts_with('$') ? setting(variable.c_str() + 1, part) : part.string();
    path /= path.empty() ? value : value.relative_path();
  }
  return path.empty() ? otherwise : path;
}

Path user_caches() { return path_setting("XDG_CACHE_HOME", setting("HOME", ".") + "/.cache"); }

Path hub_home() { return path_setting("HF_HOME", user_caches() / "huggingface"); }

}  // namespace

std::string endpoint() {
  std::string url = setting("HF_ENDPOINT", "https://huggingface.co");
  return url.erase(url.find_last_not_of('/') + 1);
}

std::string offline_variable() {
  const char* name = setting("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  return is_on(name) ? name : "";
}

std::string token() {
  constexpr int kLongestToken = 16384;
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string word;
  const auto read = [&](std::istream&& text, const std::string& source) {
    std::string more;
    text >> std::setw(kLongestToken) >> word >> std::setw(1) >> more;
    if (!more.empty() || has_space_or_control(word)) {
      fail(kWho, "expected a token of one word in ", source, ", got other text");
    }
  };
  read(std::istringstream(setting("HF_TOKEN", setting("HUGGING_FACE_HUB_TOKEN"))), "HF_TOKEN");
  const Path file = path_setting("HF_TOKEN_PATH", hub_home() / "token");
  if (word.empty()) read(std::ifstream(file), file);
  return word;
}

std::string ca_file() { return setting("CURL_CA_BUNDLE", setting("SSL_CERT_FILE")); }

HttpSeconds timeout_in(const char* variable, HttpSeconds otherwise) {
  const uint64_t seconds = parse_number<uint64_t>(setting(variable)).value_or(0);
  return seconds > 0 ? HttpSeconds(double(seconds)) : otherwise;
}

Path shared_cache() {
  return path_setting("HF_HUB_CACHE", path_setting("HUGGINGFACE_HUB_CACHE", hub_home() / "hub"));
}

Path former_cache() { return user_caches() / "firesteel/hub"; }

void say(const std::string& message) {
  if (setting("FIRESTEEL_QUIET").empty()) std::cerr << "firesteel: " + message + '\n';
}

}  // namespace firesteel::detail::hub

#pragma once

// The variables of `huggingface_hub`, read as it reads them.

#include <filesystem>
#include <string>

#include "firesteel/io/http/http.h"

namespace firesteel::detail::hub {

using Path = std::filesystem::path;

constexpr std::string_view kWho = "pretrained_file";

/// With no slash at its end.
std::string endpoint();
/// The variable that forbids requests, or empty.
std::string offline_variable();
/// From HF_TOKEN, or the file that `hf auth login` writes. Empty if there is none.
std::string token();
std::string ca_file();
HttpSeconds timeout_in(const char* variable, HttpSeconds otherwise);

/// The cache of Hugging Face's own tools.
Path shared_cache();
/// Where Firesteel kept its downloads before it shared that cache.
Path former_cache();

/// Tells the user what is going on, unless FIRESTEEL_QUIET is set.
void say(const std::string& message);

}  // namespace firesteel::detail::hub

#pragma once

#include <filesystem>
#include <string>

#include "firesteel/core/api.h"

namespace firesteel {

struct HubOptions {
  /// A branch, a tag or a commit. A cached file is never asked for again.
  std::string revision = "main";
  /// By default `$XDG_CACHE_HOME/firesteel/hub`, or `~/.cache/firesteel/hub`.
  std::filesystem::path cache;
};

/// The path of one file of a pretrained model. `model` is a folder, or else a name on the Hugging
/// Face hub, such as "timm/resnet18.a1_in1k". The file is taken from Firesteel's cache or from that
/// of Hugging Face's own tools, or else downloaded, which needs libcurl. `HF_ENDPOINT`, `HF_TOKEN`,
/// `HF_HOME`, `HF_HUB_CACHE` and `HF_HUB_OFFLINE` mean what they do there.
FIRESTEEL_API std::filesystem::path pretrained_file(const std::string& model,
                                                    const std::string& file = "model.safetensors",
                                                    const HubOptions& options = {});

}  // namespace firesteel

#pragma once

#include <filesystem>
#include <string>

#include "firesteel/core/api.h"

namespace firesteel {

struct HubOptions {
  /// A branch, a tag, a commit or a pull request ("refs/pr/1"). A process resolves it to a commit
  /// once, so all its files of one model belong together.
  std::string revision = "main";
  /// Where downloads go. By default the cache of Hugging Face's own tools.
  std::filesystem::path cache;
};

/// The path of one file of a pretrained model. `model` is a folder, or else a name on the Hugging
/// Face hub, such as "timm/resnet18.a1_in1k". A file that is not cached is downloaded, which needs
/// libcurl, and checked against the hub's size and hash. If the weights are sharded, every shard is
/// fetched and the result is their index, which `load_weights` reads. The cache, the token and the
/// `HF_*` variables are those of `huggingface_hub`.
FIRESTEEL_API std::filesystem::path pretrained_file(const std::string& model,
                                                    const std::string& file = "model.safetensors",
                                                    const HubOptions& options = {});

}  // namespace firesteel

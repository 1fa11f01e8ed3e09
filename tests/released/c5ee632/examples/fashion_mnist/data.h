#pragma once

#include <torch/types.h>

#include <filesystem>
#include <optional>
#include <string>

struct Split {
  torch::Tensor images;  ///< `[N, 1, 28, 28]`, standardized.
  torch::Tensor labels;  ///< `[N]`, from 0 to 9.
};

/// Reads the split "train" or "t10k" from its IDX files, which may be compressed with gzip.
Split read_split(const std::filesystem::path& folder, const std::string& name,
                 std::optional<int64_t> limit);

/// Standardized images, back as pixels from 0 to 1.
torch::Tensor unit_range(const torch::Tensor& images);

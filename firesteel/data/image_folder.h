#pragma once

#include <torch/data/example.h>

#include <filesystem>
#include <string>
#include <vector>

#include "firesteel/data/dataset.h"
#include "firesteel/formats/images/image.h"

namespace firesteel {

struct ImageFolder {
  std::vector<std::string> classes;  ///< The folders' names. A label is a position here.
  std::vector<std::filesystem::path> paths;
  std::vector<int64_t> labels;
  /// Each sample is an image, read when it is asked for, and its label.
  Dataset<torch::data::Example<>> dataset;
};

/// Finds the images at any depth below `root/CLASS/`, and passes over hidden files and files that
/// are no images. Images in `root` itself are one class, if it has no folders.
///
/// The classes are `options.classes`; else, for a root named val, valid, validation or test, the
/// sorted folders of a `train` beside it; else its own sorted folders. Throws a FileError.
FIRESTEEL_API ImageFolder read_image_folder(const std::filesystem::path& root,
                                            const ImageOptions& options = {});

}  // namespace firesteel

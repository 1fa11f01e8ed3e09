#include "firesteel/data/images/image_folder.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cctype>

#include "firesteel/core/input_file.h"

namespace firesteel {
namespace {

using Paths = std::vector<std::filesystem::path>;

struct FolderContent {
  Paths folders;
  Paths images;
};

// Sorted, since a directory's own order differs from one copy of it to the next.
FolderContent content_of(const std::filesystem::path& folder) {
  FolderContent content;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    std::string name = entry.path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    std::error_code dangling;
    if (entry.is_directory(dangling)) {
      content.folders.push_back(entry.path());
    } else if (name.ends_with(".png") || name.ends_with(".jpg") || name.ends_with(".jpeg")) {
      content.images.push_back(entry.path());
    }
  }
  if (error)
    throw FileError(detail::concat("cannot read ", folder.string(), ": ", error.message()));
  std::ranges::sort(content.folders);
  std::ranges::sort(content.images);
  return content;
}

void collect_images(const std::filesystem::path& folder, Paths& ancestors, Paths& images) {
  const FolderContent content = content_of(folder);
  const std::filesystem::path real = std::filesystem::canonical(folder);
  if (std::ranges::count(ancestors, real) > 0) {
    detail::refuse(folder.string(), " is a link to a folder that holds it");
  }
  ancestors.push_back(real);
  images.insert(images.end(), content.images.begin(), content.images.end());
  for (const auto& child : content.folders) collect_images(child, ancestors, images);
  ancestors.pop_back();
}

ImageFolder scan_image_folder(const std::filesystem::path& root, const ImageOptions& options) {
  FolderContent top = content_of(root);
  if (!top.folders.empty() && !top.images.empty()) {
    detail::refuse(top.images[0].filename().string(), " lies beside the folders of the classes;",
                   " move it into one");
  }
  Paths ancestors{std::filesystem::canonical(root)};
  std::vector<std::string> classes;
  Paths paths = std::move(top.images);
  std::vector<int64_t> labels(paths.size());
  if (!paths.empty()) classes.push_back(ancestors[0].filename().string());
  for (const auto& folder : top.folders) {
    collect_images(folder, ancestors, paths);
    labels.resize(paths.size(), std::ssize(classes));
    classes.push_back(folder.filename().string());
  }
  if (paths.empty()) detail::refuse("it holds no .png, .jpg or .jpeg file");
  const auto get = [paths, labels, options](int64_t index) -> torch::data::Example<> {
    return {read_image(paths[index], options), at::scalar_tensor(labels[index], at::kLong)};
  };
  const int64_t size = std::ssize(paths);
  return {std::move(classes), std::move(paths), std::move(labels), {size, get}};
}

}  // namespace

ImageFolder read_image_folder(const std::filesystem::path& root, const ImageOptions& options) {
  return detail::reading(root, [&] { return scan_image_folder(root, options); });
}

}  // namespace firesteel

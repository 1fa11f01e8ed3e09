#include "firesteel/data/image_folder.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <map>
#include <utility>

#include "firesteel/core/text.h"
#include "firesteel/formats/images/image_formats.h"

namespace firesteel {
namespace {

using Path = std::filesystem::path;
using Paths = std::vector<Path>;

struct FolderContent {
  Paths folders;
  Paths files;
};

// Sorted, since a directory's own order differs from one copy of it to the next.
FolderContent content_of(const Path& folder) {
  return detail::reading(folder, [&] {
    FolderContent content;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename().string();
      // macOS and Synology keep metadata and thumbnails in folders of these names.
      if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir") continue;
      std::error_code dead;
      if (entry->is_directory(dead)) {
        content.folders.push_back(entry->path());
      } else if (entry->is_regular_file(dead)) {
        content.files.push_back(entry->path());
      } else if (dead) {
        detail::refuse(detail::in_quotes(name),
                       " is a link that cannot be followed: ", dead.message());
      }
    }
    if (error) detail::refuse(error.message());
    std::ranges::sort(content.folders);
    std::ranges::sort(content.files);
    return content;
  });
}

// A file with the name of a readable format is not opened, so that a million are listed quickly.
bool is_image(const Path& path) {
  const auto* named = detail::format_by_extension(detail::lower_case(path.extension().string()));
  if (named != nullptr && named->decode != nullptr) return true;
  return detail::reading(path, [&] {
    const auto* found = detail::format_by_content(detail::InputFile(path));
    if (found == nullptr) found = named;
    if (found != nullptr) detail::require_decoder(*found);
    return found != nullptr;
  });
}

Paths images_in(const FolderContent& content) {
  Paths images;
  std::ranges::copy_if(content.files, std::back_inserter(images), is_image);
  return images;
}

void collect_images(const Path& folder, Paths& ancestors, Paths& images) {
  const FolderContent content = content_of(folder);
  const Path real = std::filesystem::canonical(folder);
  if (std::ranges::count(ancestors, real) > 0) {
    detail::refuse(detail::in_quotes(folder.string()), " is a link to a folder that holds it");
  }
  ancestors.push_back(real);
  std::ranges::move(images_in(content), std::back_inserter(images));
  for (const Path& child : content.folders) collect_images(child, ancestors, images);
  ancestors.pop_back();
}

struct ClassList {
  std::vector<std::string> names;
  std::string origin;  // For an error.
};

ClassList classes_named_by(const Paths& folders, const Path& parent) {
  ClassList classes{.origin = detail::in_quotes(parent.string())};
  for (const Path& folder : folders) classes.names.push_back(folder.filename().string());
  return classes;
}

// The classes of the `train` beside a root of held-out images, or none. A root that is a link is
// known by its own name and place, and then by its target's.
ClassList classes_of_train_beside(const Path& root) {
  Path given = std::filesystem::absolute(root);
  while (given.has_relative_path() && (given.filename().empty() || given.filename() == ".")) {
    given = given.parent_path();
  }
  for (const Path& place : {given, std::filesystem::canonical(root)}) {
    const std::string name = detail::lower_case(place.filename().string());
    if (name != "val" && name != "valid" && name != "validation" && name != "test") continue;
    // The parent is not listed, since it may be closed to that.
    for (const char* const spelling : {"train", "Train", "TRAIN"}) {
      const Path train = place.parent_path() / spelling;
      std::error_code absent;
      if (std::filesystem::is_directory(train, absent)) {
        return classes_named_by(content_of(train).folders, train);
      }
    }
  }
  return {};
}

ImageFolder scan_image_folder(const Path& root, ImageOptions options) {
  const FolderContent top = content_of(root);
  Paths paths = images_in(top);
  if (!top.folders.empty() && !paths.empty()) {
    detail::refuse(detail::in_quotes(paths[0].filename().string()),
                   " lies beside the folders of the classes; move it into one");
  }
  Paths ancestors{std::filesystem::canonical(root)};
  const ClassList own = classes_named_by(top.folders.empty() ? ancestors : top.folders, root);
  ClassList classes{std::exchange(options.classes, {}), "the option .classes"};
  // Images in no folder have no labels, so they take no classes.
  if (classes.names.empty() && !top.folders.empty()) classes = classes_of_train_beside(root);
  if (classes.names.empty()) classes = own;

  std::map<std::string, int64_t> label_of;
  for (const std::string& name : classes.names) {
    if (!label_of.emplace(name, std::ssize(label_of)).second) {
      detail::refuse(classes.origin, " has ", detail::in_quotes(name), " twice");
    }
  }
  std::vector<int64_t> labels;
  for (size_t i = 0; i < own.names.size(); ++i) {
    if (!top.folders.empty()) collect_images(top.folders[i], ancestors, paths);
    if (paths.size() == labels.size()) continue;
    const auto label = label_of.find(own.names[i]);
    if (label == label_of.end()) {
      detail::refuse("it has the class ", detail::in_quotes(own.names[i]), ", and ", classes.origin,
                     " has only ", detail::quoted_list(classes.names),
                     "; rename the folder, or list every class in .classes");
    }
    labels.resize(paths.size(), label->second);
  }
  if (paths.empty()) detail::refuse("it holds no ", detail::kReadableImageFormats, " image");
  const auto get = [paths, labels, options](int64_t index) -> torch::data::Example<> {
    return {read_image(paths[index], options), at::scalar_tensor(labels[index], at::kLong)};
  };
  const int64_t size = std::ssize(paths);
  return {std::move(classes.names), std::move(paths), std::move(labels), {size, get}};
}

}  // namespace

ImageFolder read_image_folder(const Path& root, const ImageOptions& options) {
  return detail::reading(root, [&] { return scan_image_folder(root, options); });
}

}  // namespace firesteel

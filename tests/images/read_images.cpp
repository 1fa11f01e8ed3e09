// read_images READER FOLDER: as read_files, for the readers of images.

#include <fstream>

#include "firesteel/checkpoint/weights.h"
#include "firesteel/data/data_loader.h"
#include "firesteel/data/images/image_folder.h"
#include "firesteel/data/transforms.h"

namespace fs = firesteel;
using Path = std::filesystem::path;

static fs::Dict read_with(const std::string& reader, const Path& path) {
  if (reader == "image") {
    const at::Tensor rgb = fs::read_image(path);
    return {{"RGB", rgb},
            {"L", fs::read_image(path, {.mode = fs::ImageMode::gray})},
            {"RGBA", fs::read_image(path, {.mode = fs::ImageMode::rgba})},
            {"resized", fs::transforms::resize(rgb, {7, 40})}};
  }
  const fs::ImageFolder folder = fs::read_image_folder(path);
  const auto batch = *fs::DataLoader(folder.dataset, {.batch_size = 100, .workers = 1}).begin();
  return {{"images", batch.data}, {"labels", batch.target}};
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const Path folder = argv[2];
  std::filesystem::create_directory(folder / "out");
  for (const auto& entry : std::filesystem::directory_iterator(folder / "in")) {
    const Path result = folder / "out" / entry.path().filename();
    try {
      fs::save_safetensors(result, read_with(argv[1], entry.path()));
    } catch (const fs::FileError& error) {
      std::ofstream(result.string() + ".error") << error.what();
    }
  }
}

// read_files READER FOLDER: reads each entry NAME of FOLDER/in, and writes what it got to
// FOLDER/out/NAME, as safetensors, or why it was refused to FOLDER/out/NAME.error. The Python tests
// compare the results with those of other libraries.

#include <fstream>
#include <iostream>

#include "firesteel/checkpoint/weights.h"
#include "firesteel/data/readers/npy.h"

namespace {

namespace fs = firesteel;
using Path = std::filesystem::path;

void flatten(const fs::Dict& from, const std::string& prefix, fs::Dict& into) {
  for (const auto& [name, value] : from) {
    if (value.kind() == fs::Value::Kind::dict)
      flatten(value.as<fs::Dict>(), prefix + name + '/', into);
    if (value.kind() == fs::Value::Kind::tensor) into[prefix + name] = value;
  }
}

fs::Dict read_with(const std::string& reader, const Path& path) {
  if (reader == "npy") {
    const at::Tensor array = fs::read_npy(path);
    return {{"array", array.is_complex() ? at::view_as_real(array) : array}};
  }
  fs::Dict weights;
  flatten(fs::load_weights(path), "", weights);
  return weights;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: read_files weights|npy FOLDER\n";
    return 2;
  }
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

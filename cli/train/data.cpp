#include "cli/train/data.h"

#include <cctype>

namespace firesteel::cli::train {
namespace {

constexpr const char* kArrays = "Arrays";

// The name of the group of flags that reads it.
std::string kind_of(const std::filesystem::path& path, const Flags& flags) {
  if (!std::filesystem::exists(path)) reject("there is no file or folder ", path.string());
  const bool has_tokenizer = !flags.text.tokenizer.empty();
  if (std::filesystem::is_directory(path)) return has_tokenizer ? kTextFlags : kImageFlags;
  std::string extension = path.extension().string();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (among(extension, {".npz", ".safetensors"})) return kArrays;
  if (among(extension, {".csv", ".tsv"})) {
    if (!has_tokenizer) return kTableFlags;
    reject("--tokenizer reads plain text and JSON Lines, and ", path.string(), " is a table; save",
           " it with pandas' to_json(PATH, orient=\"records\", lines=True)");
  }
  if (has_tokenizer) return kTextFlags;
  reject("expected a .safetensors, .npz, .csv or .tsv file or a folder of images, got ",
         path.string(), "; text and JSON Lines need --tokenizer");
}

}  // namespace

Data read_data(const Flags& flags, const Model& model) {
  const std::string kind = kind_of(flags.data, flags);
  if (!flags.validation.empty() && kind_of(flags.validation, flags) != kind) {
    reject("expected --validation of the same kind as ", flags.data, ", got ", flags.validation);
  }
  for (const char* const group : {kTableFlags, kImageFlags, kTextFlags}) {
    if (group != kind && flags.given.contains(group)) {
      reject(flags.given.at(group), " is a flag for ", group, ", and ", flags.data, " is read as ",
             kind);
    }
  }
  try {
    if (kind == kTextFlags) return read_text(flags, model);
    if (kind == kImageFlags) return read_images(flags, model);
    return kind == kArrays ? read_arrays(flags, model) : read_table(flags, model);
  } catch (const Error& error) {
    if (kind == kImageFlags) throw;
    throw Error(with_flags(error.what()));
  }
}

std::vector<at::Tensor> split_rows(const Flags& flags, int64_t rows) {
  const double share = flags.validation_fraction;
  std::vector<at::Tensor> parts = random_split(rows, {1 - share, share}, flags.seed);
  for (at::Tensor& part : parts) {
    if (part.numel() == 0) {
      reject("--validation-fraction ", share, " of ", rows, " samples leaves one part with none");
    }
    part = std::get<0>(part.sort());
  }
  return parts;
}

std::string held_out_name(const Flags& flags) {
  return c10::str("the part of ", flags.data, " for validation");
}

}  // namespace firesteel::cli::train

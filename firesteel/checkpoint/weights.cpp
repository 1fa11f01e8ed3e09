#include "firesteel/checkpoint/weights.h"

#include "firesteel/checkpoint/checkpoint_file.h"
#include "firesteel/checkpoint/json.h"
#include "firesteel/checkpoint/safetensors.h"
#include "firesteel/checkpoint/state_layout.h"
#include "firesteel/checkpoint/torch_file.h"
#include "firesteel/core/planning.h"

namespace firesteel {
namespace {

using detail::in_quotes;

enum class Shards : uint8_t { allowed, refused };

Dict read_weights(const std::filesystem::path& path, Shards shards);

std::filesystem::path weights_in_folder(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (std::filesystem::exists(folder / name, ignored)) return folder / name;
  }
  detail::refuse("it is a folder with no model.safetensors, pytorch_model.bin or index of either");
}

Dict read_sharded(const std::filesystem::path& path, const detail::InputFile& file) {
  const Value index = detail::parse_json(file.read_all(detail::kMaxHeaderBytes));
  std::map<std::string, Dict> shards;
  Dict weights;
  for (const auto& [name, place] : index.as<Dict>("the index").get<Dict>("weight_map")) {
    const auto& shard = place.as<std::string>("a shard's name");
    if (shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      detail::refuse("expected the name of a file beside the index, got ", in_quotes(shard));
    }
    if (!shards.contains(shard)) {
      shards[shard] = read_weights(path.parent_path() / shard, Shards::refused);
    }
    const Value* tensor = shards[shard].find(name);
    if (tensor == nullptr) detail::refuse(in_quotes(name), " is not in ", in_quotes(shard));
    weights[name] = *tensor;
  }
  return weights;
}

Dict model_in(const Dict& checkpoint) {
  const Dict* model = detail::is_state_of("module", checkpoint)
                          ? &checkpoint
                          : detail::find_saved_object(checkpoint, "model");
  if (model == nullptr) detail::refuse("it holds no 'model'; read it with load_checkpoint");
  return detail::flatten_module_state(*model);
}

bool is_json_text(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const size_t first = start.find_first_not_of(" \t\r\n");
  // The length at the start of a safetensors file has zeros.
  return first != std::string_view::npos && start[first] == '{' &&
         start.find('\0') == std::string_view::npos;
}

Dict read_weights(const std::filesystem::path& path, Shards shards) {
  return detail::reading(path, [&] {
    constexpr uint64_t kBytesToTellBy = 32;
    const detail::InputFile file(path);
    const std::string start = file.read(0, std::min(file.size(), kBytesToTellBy));
    if (start.starts_with("version https://git-lfs")) {
      detail::refuse("it is a Git LFS pointer, and not the weights; run `git lfs pull`");
    }
    if (is_json_text(start) && shards == Shards::allowed) return read_sharded(path, file);
    const bool safetensors = start.size() > 8 && start[8] == '{';
    if (!safetensors && detail::is_torch_file(start)) return detail::read_torch_file(file);
    if (!safetensors && start.size() == kBytesToTellBy) {
      detail::refuse("it is neither a safetensors file nor a file of torch.save");
    }
    const auto header = detail::read_safetensors_header(file);
    return header.metadata.contains("firesteel.format") ? model_in(load_checkpoint(path))
                                                        : detail::read_tensors(file, header);
  });
}

}  // namespace

Dict load_weights(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return read_weights(path, Shards::allowed);
  return read_weights(detail::reading(path, [&] { return weights_in_folder(path); }),
                      Shards::allowed);
}

void save_safetensors(const std::filesystem::path& path, const Dict& tensors,
                      const std::map<std::string, std::string>& metadata) {
  if (is_planning()) return;
  Dict strings{{"format", "pt"}};  // Hugging Face's loaders ask for it.
  for (const auto& [name, text] : metadata) strings[name] = text;
  detail::write_safetensors(path, tensors, [&](const auto& /*entries*/) { return strings; });
}

}  // namespace firesteel

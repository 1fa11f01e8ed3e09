#include "firesteel/checkpoint/modules/weights.h"

#include <ATen/EmptyTensor.h>

#include <set>

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/formats/torch/torch_file.h"
#include "firesteel/io/json.h"
#include "firesteel/io/memory.h"

namespace firesteel {
namespace {

using detail::Contents;
using detail::in_quotes;

// In a safetensors file's metadata: JSON from each further name of a tensor to its stored name.
constexpr const char* kTiedNames = "firesteel.tied";

enum class Shards : uint8_t { allowed, refused };
enum class WeightsFormat : uint8_t { index, torch, safetensors };

Dict read_weights(const std::filesystem::path& path, Contents contents, Shards shards);

std::filesystem::path weights_file(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return path;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (std::filesystem::exists(path / name, ignored)) return path / name;
  }
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
    names.insert(entry.path().filename());
  }
  throw FileError(detail::concat(
      "cannot read ", path.string(),
      ": it is a folder with no model.safetensors, pytorch_model.bin or index of either",
      names.contains(".metadata")
          ? "; convert a distributed checkpoint with PyTorch's dcp_to_torch_save"
      : names.empty()
          ? ""
          : "; name one of its files: " + detail::quoted_list({names.begin(), names.end()})));
}

Dict read_sharded(const std::filesystem::path& path, const detail::InputFile& file,
                  Contents contents) {
  const Value index = detail::parse_json(file.read_all(detail::kMaxHeaderBytes));
  const Dict& places = index.as<Dict>("the index").get<Dict>("weight_map");
  std::map<std::string, Dict> shards;
  uint64_t bytes = 0;
  for (const auto& [name, place] : places) {
    const auto& shard = place.as<std::string>("a shard's name");
    if (shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      detail::refuse("expected the name of a file beside the index, got ", in_quotes(shard));
    }
    if (!shards.try_emplace(shard).second) continue;
    const auto shard_path = path.parent_path() / shard;
    bytes += detail::reading(shard_path, [&] { return detail::InputFile(shard_path).size(); });
  }
  if (contents == Contents::values) detail::require_memory(bytes);
  for (auto& [shard, tensors] : shards) {
    tensors = read_weights(path.parent_path() / shard, contents, Shards::refused);
  }
  Dict weights;
  for (const auto& [name, place] : places) {
    const auto& shard = place.as<std::string>();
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
  return detail::flatten_module_state(detail::without_transient(*model));
}

Dict read_safetensors(const std::filesystem::path& path, const detail::InputFile& file,
                      Contents contents) {
  const auto header = detail::read_safetensors_header(file);
  Dict tensors;
  if (contents == Contents::shapes) {
    for (const detail::TensorEntry& entry : header.tensors) {
      tensors[entry.name] = at::Tensor(at::detail::empty_meta(entry.shape, entry.type));
    }
  } else if (header.metadata.contains("firesteel.format")) {
    return model_in(load_checkpoint(path));
  } else {
    tensors = detail::read_tensors(file, header);
  }
  if (!header.metadata.contains(kTiedNames)) return tensors;
  const Value tied = detail::parse_json(header.metadata.get<std::string>(kTiedNames));
  for (const auto& [name, stored] : tied.as<Dict>(kTiedNames)) {
    // Another tool may have changed the tensors, and kept the metadata.
    const Value* tensor = tensors.find(stored.as<std::string>(kTiedNames));
    if (tensor != nullptr && !tensors.contains(name)) tensors[name] = *tensor;
  }
  return tensors;
}

bool is_json_text(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const size_t first = start.find_first_not_of(" \t\r\n");
  // The length at the start of a safetensors file has zeros.
  return first != std::string_view::npos && start[first] == '{' &&
         start.find('\0') == std::string_view::npos;
}

WeightsFormat format_of(const detail::InputFile& file) {
  constexpr uint64_t kBytesToTellBy = 32;
  constexpr uint64_t kTarMark = 257;
  const std::string start = file.read(0, std::min(file.size(), kBytesToTellBy));
  if (start.starts_with("version https://git-lfs")) {
    detail::refuse("it is a Git LFS pointer, and not the weights; run `git lfs pull`");
  }
  if (is_json_text(start)) return WeightsFormat::index;
  if (start.size() > 8 && start[8] == '{') return WeightsFormat::safetensors;
  if (detail::is_torch_file(start)) return WeightsFormat::torch;
  if (start.size() < kBytesToTellBy) return WeightsFormat::safetensors;  // It is cut short.
  if (file.size() > kTarMark + 5 && file.read(kTarMark, 5) == "ustar") {
    detail::refuse(
        "it is a tar file; unpack it, or if PyTorch 0.1 wrote it, save it again with a "
        "later torch.save");
  }
  detail::refuse("it is neither a safetensors file nor a file of torch.save");
}

Dict read_weights(const std::filesystem::path& path, Contents contents, Shards shards) {
  return detail::reading(path, [&] {
    return detail::within_memory([&] {
      const detail::InputFile file(path);
      const WeightsFormat format = format_of(file);
      if (format == WeightsFormat::torch) return detail::read_torch_file(file, contents);
      if (format == WeightsFormat::safetensors) return read_safetensors(path, file, contents);
      if (shards == Shards::refused) detail::refuse("expected a shard, got another index");
      return read_sharded(path, file, contents);
    });
  });
}

void list_tensors(const std::string& name, const Value& value, CheckpointSummary& summary) {
  if (value.kind() == Value::Kind::tensor) {
    const auto& tensor = value.as<at::Tensor>();
    summary.tensors.push_back(
        {name, tensor.scalar_type(), tensor.sizes().vec(), static_cast<int64_t>(tensor.nbytes())});
  } else if (value.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : value.as<Dict>()) {
      list_tensors(std::string(name).append("/").append(key), item, summary);
    }
  } else if (value.kind() == Value::Kind::list) {
    size_t index = 0;
    for (const Value& item : value.as<Value::List>()) {
      list_tensors(name + '/' + std::to_string(index++), item, summary);
    }
  }
}

}  // namespace

Dict load_weights(const std::filesystem::path& path) {
  return read_weights(weights_file(path), Contents::values, Shards::allowed);
}

CheckpointSummary inspect_weights(const std::filesystem::path& path) {
  const std::filesystem::path found = weights_file(path);
  CheckpointSummary summary;
  const bool is_checkpoint = detail::reading(found, [&] {
    const detail::InputFile file(found);
    summary.bytes = static_cast<int64_t>(file.size());
    return format_of(file) == WeightsFormat::safetensors &&
           detail::read_safetensors_header(file).metadata.contains("firesteel.format");
  });
  if (is_checkpoint) return inspect_checkpoint(found);
  for (const auto& [name, value] : read_weights(found, Contents::shapes, Shards::allowed)) {
    list_tensors(name, value, summary);
  }
  return summary;
}

void save_safetensors(const std::filesystem::path& path, const Dict& tensors,
                      const std::map<std::string, std::string>& metadata) {
  Dict stored;
  Dict tied;
  std::map<detail::TensorIdentity, std::string> first_names;
  for (const auto& [name, value] : tensors) {
    if (value.kind() == Value::Kind::tensor && value.as<at::Tensor>().numel() > 0 &&
        detail::is_utf8(name)) {
      const auto [first, added] =
          first_names.emplace(detail::identity_of(value.as<at::Tensor>()), name);
      if (!added) tied[name] = first->second;
    }
    if (!tied.contains(name)) stored[name] = value;
  }
  Dict strings{{"format", "pt"}};  // Hugging Face's loaders ask for it.
  for (const auto& [name, text] : metadata) strings[name] = text;
  if (!tied.empty()) strings[kTiedNames] = detail::write_json(std::move(tied));
  detail::write_safetensors(path, stored, [&](const auto& /*entries*/) { return strings; });
}

}  // namespace firesteel

#include "firesteel/checkpoint/file/checkpoint_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "firesteel/checkpoint/file/split_checkpoint.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/formats/state_codec.h"
#include "firesteel/io/json.h"
#include "firesteel/io/memory.h"

namespace firesteel {
namespace {

using detail::refuse;
using detail::TensorEntry;

// The first two differ in the states that the library puts in them. The third adds `kFrozen`.
constexpr std::array kKnownFormats{"1", "2", "3"};
constexpr const char* kFrozen = "firesteel.frozen";
static_assert(kKnownFormats.size() == kCheckpointFormat);

// Covers what the header means and not how it is spelled, so other tools may write it anew.
std::string header_checksum(const std::string& format, const Dict& metadata,
                            std::vector<TensorEntry> tensors) {
  detail::Checksum checksum;
  checksum.add(format + '\n');
  for (const char* key : {"firesteel.info", "firesteel.state", "firesteel.checksums"}) {
    checksum.add(metadata.get<std::string>(key));
    checksum.add("\n");
  }
  if (metadata.contains(kFrozen)) checksum.add(metadata.get<std::string>(kFrozen) + '\n');
  std::ranges::sort(tensors, {}, &TensorEntry::name);
  for (const TensorEntry& entry : tensors) {
    std::string line = entry.name + ' ' + std::string(detail::dtype_name(entry.type));
    for (const int64_t size : detail::stored_shape(entry)) line += ' ' + std::to_string(size);
    checksum.add(line + '\n');
  }
  return checksum.digits();
}

bool header_is_sound(const std::string& format, const detail::SafetensorsHeader& header) {
  try {
    return header_checksum(format, header.metadata, header.tensors) ==
           header.metadata.get<std::string>("firesteel.header_checksum");
  } catch (const Error&) {
    return false;
  }
}

// Opens the file, checks its header, and calls `use(file, header)`.
template <class Use>
auto with_checkpoint(const std::filesystem::path& path, const Use& use) {
  std::string format;
  std::string lack_of_memory;
  auto result = detail::reading(path, [&] {
    const detail::InputFile file(path);
    auto header = detail::read_safetensors_header(file);
    if (!header.metadata.contains("firesteel.format")) {
      refuse("it is not a Firesteel checkpoint; load_weights reads plain safetensors files");
    }
    format = header.metadata.get<std::string>("firesteel.format");
    using Result = std::optional<decltype(use(file, header))>;
    const auto is_sound_as = [&](const char* version) { return header_is_sound(version, header); };
    if (std::ranges::count(kKnownFormats, format) == 0 &&
        std::ranges::none_of(kKnownFormats, is_sound_as))
      return Result();
    if (!is_sound_as(format.c_str())) refuse("it is corrupt: the checksum of its header is wrong");
    const Value checksums =
        detail::parse_json(header.metadata.get<std::string>("firesteel.checksums"));
    for (TensorEntry& entry : header.tensors) {
      entry.checksum = checksums.as<Dict>("its checksums").get<std::string>(entry.name);
    }
    try {
      return Result(detail::within_memory([&] { return use(file, header); }));
    } catch (const detail::NotEnoughMemory& error) {
      lack_of_memory = error.what();
      return Result();
    }
  });
  // Not FileErrors: a run that resumes must stop here, and not fall back to an older file.
  if (!lack_of_memory.empty())
    throw detail::NotEnoughMemory(
        detail::concat("cannot read ", path.string(), ": ", lack_of_memory));
  if (!result) {
    detail::fail("cannot read " + path.string(), "it has the checkpoint format ",
                 detail::in_quotes(format), ", and this Firesteel knows those up to ",
                 kCheckpointFormat, "; it needs a newer Firesteel");
  }
  return std::move(*result);
}

detail::FrozenReferences references_in(const detail::SafetensorsHeader& header) {
  if (!header.metadata.contains(kFrozen)) return {};
  return detail::parse_references(header.metadata.get<std::string>(kFrozen));
}

std::string key_of(const TensorEntry& entry) {
  return detail::content_key(entry.checksum, entry.type, entry.shape);
}

// Beside the checkpoint, or else beside what it is a symbolic link to.
std::filesystem::path frozen_path(const std::filesystem::path& checkpoint,
                                  const std::string& file) {
  std::error_code error;
  std::filesystem::path beside = checkpoint.parent_path() / file;
  if (std::filesystem::exists(beside, error)) return beside;
  std::filesystem::path linked = std::filesystem::canonical(checkpoint, error).parent_path() / file;
  if (!error && std::filesystem::exists(linked, error)) return linked;
  refuse("it needs the frozen weights in ", beside.string(), ", which is missing; copy the folder ",
         detail::kFrozenFolder, " along with a checkpoint, or first make one whole file of both",
         " with `firesteel checkpoint pack`");
}

// Calls `use(file, header)` for each file that `references` name, with only their tensors listed.
template <class Use>
void with_frozen_files(const std::filesystem::path& checkpoint,
                       const detail::FrozenReferences& references, const Use& use) {
  std::map<std::string, std::set<std::string>> keys;
  for (const auto& entry : references) keys[entry.second.file].insert(entry.second.key);
  for (const auto& entry : keys) {
    const auto use_part = [&](const detail::InputFile& file, detail::SafetensorsHeader header) {
      std::erase_if(header.tensors, [&](const TensorEntry& tensor) {
        return !entry.second.contains(tensor.name) || tensor.name != key_of(tensor);
      });
      if (header.tensors.size() != entry.second.size()) refuse("it holds other tensors");
      use(file, header);
      return true;
    };
    try {
      with_checkpoint(frozen_path(checkpoint, entry.first), use_part);
    } catch (const FileError& error) {
      refuse("its frozen weights are damaged: ", error.what());
    }
  }
}

void add_frozen_tensors(const std::filesystem::path& checkpoint,
                        const detail::FrozenReferences& references, bool map, Dict& tensors) {
  Dict stored;
  with_frozen_files(checkpoint, references, [&](const auto& file, const auto& header) {
    for (const auto& [key, tensor] : detail::read_tensors(file, header, map)) stored[key] = tensor;
  });
  // Tensors that are equal are stored as one, and are not tied for that.
  std::set<std::string> used;
  std::vector<std::string> repeats;
  uint64_t bytes = 0;
  for (const auto& [name, reference] : references) {
    tensors[name] = stored.at(reference.key);
    if (used.insert(reference.key).second) continue;
    repeats.push_back(name);
    bytes += tensors.get<at::Tensor>(name).nbytes();
  }
  if (bytes > 0) detail::require_memory(bytes);
  for (const std::string& name : repeats)
    tensors[name] = detail::host_copy(tensors.get<at::Tensor>(name));
}

}  // namespace

std::map<std::string, uint64_t> detail::keys_in_frozen_file(const std::filesystem::path& path) {
  return with_checkpoint(path, [](const InputFile& /*file*/, const SafetensorsHeader& header) {
    std::map<std::string, uint64_t> keys;
    for (const TensorEntry& entry : header.tensors) {
      if (entry.name != key_of(entry)) refuse("it is not a file of frozen tensors");
      keys[entry.name] = entry.bytes;
    }
    return keys;
  });
}

void save_checkpoint(const std::filesystem::path& path, const Dict& state, const Dict& info) {
  detail::save_split_checkpoint(path, state, info, {});
}

void detail::save_split_checkpoint(const std::filesystem::path& path, const Dict& state,
                                   const Dict& info, const StandIns& stand_ins) {
  detail::EncodedState encoded;
  detail::EncodedState encoded_info;
  try {
    encoded = detail::encode_state(state);
    encoded_info = detail::encode_state(info);
    if (!encoded_info.tensors.empty()) refuse("expected no tensor or binary string in its info");
  } catch (const Error& error) {
    detail::fail("cannot write " + path.string(), error.what());
  }
  FrozenReferences references;
  for (const auto& [name, tensor] : encoded.tensors) {
    const auto found = stand_ins.find(tensor.as<at::Tensor>().unsafeGetTensorImpl());
    if (found != stand_ins.end()) references[name] = found->second;
  }
  for (const auto& entry : references) encoded.tensors.erase(entry.first);
  detail::write_safetensors(path, encoded.tensors, [&](const std::vector<TensorEntry>& entries) {
    Dict checksums;
    for (const TensorEntry& entry : entries) checksums[entry.name] = entry.checksum;
    const std::string format = references.empty() ? "2" : "3";
    Dict metadata{{"format", "pt"},
                  {"firesteel.format", format},
                  {"firesteel.info", encoded_info.json},
                  {"firesteel.state", encoded.json},
                  {"firesteel.checksums", detail::write_json(std::move(checksums))}};
    if (!references.empty()) metadata[kFrozen] = write_references(references);
    std::string checksum = header_checksum(format, metadata, entries);
    metadata["firesteel.header_checksum"] = std::move(checksum);
    return metadata;
  });
}

Dict load_checkpoint(const std::filesystem::path& path, const ReadOptions& options) {
  return with_checkpoint(
      path, [&](const detail::InputFile& file, const detail::SafetensorsHeader& header) {
        Dict tensors = detail::read_tensors(file, header, options.map);
        add_frozen_tensors(path, references_in(header), options.map, tensors);
        return detail::decode_state(header.metadata.get<std::string>("firesteel.state"), tensors);
      });
}

void verify_checkpoint(const std::filesystem::path& path) {
  with_checkpoint(path,
                  [&](const detail::InputFile& file, const detail::SafetensorsHeader& header) {
                    detail::verify_tensors(file, header);
                    with_frozen_files(path, references_in(header), detail::verify_tensors);
                    return true;
                  });
}

CheckpointSummary inspect_checkpoint(const std::filesystem::path& path) {
  return with_checkpoint(
      path, [](const detail::InputFile& file, const detail::SafetensorsHeader& header) {
        CheckpointSummary summary{
            .format = std::stoll(header.metadata.get<std::string>("firesteel.format")),
            .bytes = static_cast<int64_t>(file.size()),
            .info = detail::decode_state(header.metadata.get<std::string>("firesteel.info"), {}),
            .state_json = header.metadata.get<std::string>("firesteel.state")};
        for (const TensorEntry& entry : header.tensors) {
          summary.tensors.push_back(
              {entry.name, entry.type, entry.shape, static_cast<int64_t>(entry.bytes)});
        }
        for (const auto& [name, frozen] : references_in(header)) {
          const auto bytes = detail::checked_element_count(frozen.shape, name) *
                             static_cast<int64_t>(c10::elementSize(frozen.type));
          summary.tensors.push_back({name, frozen.type, frozen.shape, bytes, frozen.file});
        }
        return summary;
      });
}

}  // namespace firesteel

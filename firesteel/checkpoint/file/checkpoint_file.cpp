#include "firesteel/checkpoint/file/checkpoint_file.h"

#include <algorithm>
#include <array>

#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/formats/state_codec.h"
#include "firesteel/io/json.h"
#include "firesteel/io/memory.h"

namespace firesteel {
namespace {

using detail::refuse;
using detail::TensorEntry;

// The files of all have one layout. They differ in the states that the library puts in them.
constexpr std::array kKnownFormats{"1", "2"};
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
  if (!lack_of_memory.empty()) detail::fail("cannot read " + path.string(), lack_of_memory);
  if (!result) {
    detail::fail("cannot read " + path.string(), "it has the checkpoint format ",
                 detail::in_quotes(format), ", and this Firesteel knows those up to ",
                 kCheckpointFormat, "; it needs a newer Firesteel");
  }
  return std::move(*result);
}

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const Dict& state, const Dict& info) {
  detail::EncodedState encoded;
  detail::EncodedState encoded_info;
  try {
    encoded = detail::encode_state(state);
    encoded_info = detail::encode_state(info);
    if (!encoded_info.tensors.empty()) refuse("expected no tensor or binary string in its info");
  } catch (const Error& error) {
    detail::fail("cannot write " + path.string(), error.what());
  }
  detail::write_safetensors(path, encoded.tensors, [&](const std::vector<TensorEntry>& entries) {
    Dict checksums;
    for (const TensorEntry& entry : entries) checksums[entry.name] = entry.checksum;
    const std::string format = std::to_string(kCheckpointFormat);
    Dict metadata{{"format", "pt"},
                  {"firesteel.format", format},
                  {"firesteel.info", encoded_info.json},
                  {"firesteel.state", encoded.json},
                  {"firesteel.checksums", detail::write_json(std::move(checksums))}};
    std::string checksum = header_checksum(format, metadata, entries);
    metadata["firesteel.header_checksum"] = std::move(checksum);
    return metadata;
  });
}

Dict load_checkpoint(const std::filesystem::path& path, const ReadOptions& options) {
  return with_checkpoint(
      path, [&](const detail::InputFile& file, const detail::SafetensorsHeader& header) {
        return detail::decode_state(header.metadata.get<std::string>("firesteel.state"),
                                    detail::read_tensors(file, header, options.map));
      });
}

void verify_checkpoint(const std::filesystem::path& path) {
  with_checkpoint(path, [](const detail::InputFile& file, const detail::SafetensorsHeader& header) {
    detail::verify_tensors(file, header);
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
        return summary;
      });
}

}  // namespace firesteel

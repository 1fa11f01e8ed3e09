#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/io/json.h"
#include "firesteel/io/memory.h"

namespace firesteel::detail {
namespace {

using Type = at::ScalarType;
using NamedType = std::pair<std::string_view, Type>;

constexpr auto kDtypes = std::to_array<NamedType>({{"BOOL", Type::Bool},
                                                   {"U8", Type::Byte},
                                                   {"I8", Type::Char},
                                                   {"U16", Type::UInt16},
                                                   {"I16", Type::Short},
                                                   {"U32", Type::UInt32},
                                                   {"I32", Type::Int},
                                                   {"U64", Type::UInt64},
                                                   {"I64", Type::Long},
                                                   {"F4", Type::Float4_e2m1fn_x2},
                                                   {"F8_E4M3", Type::Float8_e4m3fn},
                                                   {"F8_E4M3FNUZ", Type::Float8_e4m3fnuz},
                                                   {"F8_E5M2", Type::Float8_e5m2},
                                                   {"F8_E5M2FNUZ", Type::Float8_e5m2fnuz},
                                                   {"F8_E8M0", Type::Float8_e8m0fnu},
                                                   {"F16", Type::Half},
                                                   {"BF16", Type::BFloat16},
                                                   {"F32", Type::Float},
                                                   {"F64", Type::Double},
                                                   {"C64", Type::ComplexFloat}});

TensorEntry parse_entry(const std::string& name, const Value& description) {
  TensorEntry entry{.name = name};
  std::string dtype;
  std::vector<int64_t> offsets;
  try {
    const Dict& fields = description.as<Dict>();
    dtype = fields.get<std::string>("dtype");
    entry.shape = fields.get<std::vector<int64_t>>("shape");
    offsets = fields.get<std::vector<int64_t>>("data_offsets");
  } catch (const Error&) {
    refuse("expected a dtype, a shape and data_offsets for ", in_quotes(name));
  }
  const auto* known = std::ranges::find(kDtypes, dtype, &NamedType::first);
  if (known == kDtypes.end()) {
    refuse(in_quotes(name), " has the dtype ", in_quotes(dtype), ", which LibTorch lacks");
  }
  entry.type = known->second;
  if (entry.type == Type::Float4_e2m1fn_x2) {
    if (entry.shape.empty() || entry.shape.back() % 2 != 0) {
      refuse("expected an even last dimension for the 4-bit tensor ", in_quotes(name));
    }
    entry.shape.back() /= 2;
  }
  entry.bytes = checked_element_count(entry.shape, name) * c10::elementSize(entry.type);
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0] ||
      static_cast<uint64_t>(offsets[1] - offsets[0]) != entry.bytes) {
    refuse("the data_offsets of ", in_quotes(name), " do not span the ", entry.bytes,
           " bytes that its shape and dtype need");
  }
  entry.offset = offsets[0];
  return entry;
}

// With no target, the bytes only pass through a buffer.
void read_entry(const InputFile& file, uint64_t data_offset, const TensorEntry& entry,
                char* target) {
  std::vector<char> buffer(target != nullptr ? 0 : std::min(entry.bytes, kChunkBytes));
  Checksum checksum;
  for (uint64_t done = 0; done < entry.bytes; done += kChunkBytes) {
    const uint64_t count = std::min(kChunkBytes, entry.bytes - done);
    char* chunk = target != nullptr ? target + done : buffer.data();
    file.read_into(chunk, data_offset + entry.offset + done, count);
    if (!entry.checksum.empty()) checksum.add({chunk, count});
  }
  if (!entry.checksum.empty() && checksum.digits() != entry.checksum) {
    refuse("it is corrupt: the checksum of ", in_quotes(entry.name), " is wrong");
  }
}

// Not LibTorch's thread pool: a trainer on an accelerator often sets that to one thread.
void read_entries(const InputFile& file, const SafetensorsHeader& header,
                  const std::vector<char*>& targets) {
  constexpr uint64_t kBytesForAThread = uint64_t{16} << 20;
  constexpr uint64_t kMaxThreads = 8;
  std::atomic<size_t> next{0};
  const auto work = [&] {
    try {
      for (size_t i = next++; i < targets.size(); i = next++) {
        read_entry(file, header.data_offset, header.tensors[i], targets[i]);
      }
    } catch (...) {
      next = targets.size();
      throw;
    }
  };
  const auto threads = std::min<uint64_t>(
      {file.size() / kBytesForAThread, std::thread::hardware_concurrency(), kMaxThreads});
  std::vector<std::future<void>> helpers;
  for (uint64_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
}

}  // namespace

std::string_view dtype_name(at::ScalarType type) {
  const auto* known = std::ranges::find(kDtypes, type, &NamedType::second);
  return known == kDtypes.end() ? "" : known->first;
}

std::vector<int64_t> stored_shape(const TensorEntry& entry) {
  std::vector<int64_t> shape = entry.shape;
  if (entry.type == Type::Float4_e2m1fn_x2) {
    if (shape.empty()) shape.push_back(1);
    shape.back() *= 2;
  }
  return shape;
}

SafetensorsHeader read_safetensors_header(const InputFile& file) {
  const auto length = number_at<uint64_t>(file.read(0, sizeof(uint64_t)), 0);
  if (file.read(sizeof(length), 1) != "{") refuse("it is not a safetensors file");
  if (length > kMaxHeaderBytes) {
    refuse("its header claims ", length, " bytes; the limit is ", kMaxHeaderBytes);
  }
  const Value json = parse_json(file.read(sizeof(length), length));
  SafetensorsHeader header{.data_offset = sizeof(length) + length};
  for (const auto& [name, value] : json.as<Dict>("the header")) {
    if (name != "__metadata__") {
      header.tensors.push_back(parse_entry(name, value));
    } else if (!value.is_null()) {
      header.metadata = value.as<Dict>(name);
      for (const auto& [key, text] : header.metadata) {
        if (text.kind() != Value::Kind::string) {
          refuse("expected a string for ", in_quotes(key), " in its metadata");
        }
      }
    }
  }
  std::ranges::stable_sort(header.tensors, {}, [](const TensorEntry& entry) {
    return std::pair(entry.offset, entry.bytes);
  });
  uint64_t end = 0;
  for (const TensorEntry& entry : header.tensors) {
    if (entry.offset != end) {
      refuse(in_quotes(entry.name),
             entry.offset < end ? " overlaps another tensor" : " comes after unused bytes");
    }
    file.require(header.data_offset + end, entry.bytes);
    end += entry.bytes;
  }
  if (const uint64_t rest = file.size() - header.data_offset - end; rest > 0) {
    refuse("it has ", rest, " bytes after its last tensor");
  }
  return header;
}

Dict read_tensors(const InputFile& file, const SafetensorsHeader& header, bool map) {
  // A small tensor is more often kept, and would keep the whole file on the disk.
  constexpr uint64_t kSmallestMapped = uint64_t{1} << 20;
  const std::shared_ptr<char> mapping = map ? file.map() : nullptr;
  if (!mapping) require_memory(file.size());
  Dict tensors;
  std::vector<char*> targets;
  for (const TensorEntry& entry : header.tensors) {
    const uint64_t offset = header.data_offset + entry.offset;
    if (mapping && entry.bytes >= kSmallestMapped && entry.type != Type::Bool &&
        offset % c10::elementSize(entry.type) == 0) {
      // It is still read for its checksum, so that a bad disk gives an error and not a signal.
      targets.push_back(nullptr);
      tensors[entry.name] = at::from_blob(
          mapping.get() + offset, entry.shape, [mapping](void* /*data*/) {},
          at::TensorOptions(entry.type));
      continue;
    }
    const at::Tensor tensor = host_tensor(entry.shape, entry.type);
    targets.push_back(bytes_of(tensor).data());
    tensors[entry.name] = tensor;
  }
  read_entries(file, header, targets);
  for (const auto& entry : tensors) normalize_bools(entry.second.as<at::Tensor>());
  return tensors;
}

void verify_tensors(const InputFile& file, const SafetensorsHeader& header) {
  read_entries(file, header, std::vector<char*>(header.tensors.size()));
}

}  // namespace firesteel::detail

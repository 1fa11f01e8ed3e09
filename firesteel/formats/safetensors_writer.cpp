#include <algorithm>

#include "firesteel/core/planning.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

std::vector<TensorEntry> lay_out(const Dict& tensors) {
  std::vector<TensorEntry> entries;
  for (const auto& [name, value] : tensors) {
    if (value.kind() != Value::Kind::tensor || name == "__metadata__") {
      refuse("expected only tensors, none of them called __metadata__, got ", in_quotes(name),
             "; save_checkpoint takes any state");
    }
    const auto& tensor = value.as<at::Tensor>();
    if (tensor.layout() != at::kStrided || dtype_name(tensor.scalar_type()).empty()) {
      refuse("safetensors cannot hold ", in_quotes(name), ", a ", tensor.layout(), " tensor of ",
             tensor.scalar_type());
    }
    checked_element_count(tensor.sizes(), name);
    entries.push_back({.name = name,
                       .type = tensor.scalar_type(),
                       .shape = tensor.sizes().vec(),
                       .bytes = tensor.nbytes(),
                       .checksum = std::string(Checksum::kDigits, '0')});
  }
  // The widest elements come first, so that every tensor is aligned for readers that map the file.
  std::ranges::stable_sort(entries, std::greater(),
                           [](const TensorEntry& entry) { return c10::elementSize(entry.type); });
  uint64_t offset = 0;
  for (TensorEntry& entry : entries) entry.offset = std::exchange(offset, offset + entry.bytes);
  return entries;
}

std::string header_bytes(const std::vector<TensorEntry>& entries, Dict metadata) {
  Dict header;
  header["__metadata__"] = std::move(metadata);
  for (const TensorEntry& entry : entries) {
    header[entry.name] =
        Dict{{"dtype", std::string(dtype_name(entry.type))},
             {"shape", stored_shape(entry)},
             {"data_offsets", std::vector{entry.offset, entry.offset + entry.bytes}}};
  }
  std::string json = write_json(std::move(header));
  const uint64_t length = (json.size() + 7) / 8 * 8;
  if (length > kMaxHeaderBytes) {
    refuse("its header would take ", length, " bytes; the limit is ", kMaxHeaderBytes);
  }
  json.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + json;
}

std::string append_tensor(DurableFile& file, const at::Tensor& tensor) {
  const bool plain =
      tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
  const at::Tensor host = plain ? tensor : host_copy(tensor);
  const auto bytes = bytes_of(host);
  Checksum checksum;
  for (uint64_t done = 0; done < bytes.size(); done += kChunkBytes) {
    const std::string_view chunk(bytes.data() + done, std::min(kChunkBytes, bytes.size() - done));
    checksum.add(chunk);
    file.append(chunk);
  }
  return checksum.digits();
}

}  // namespace

void write_safetensors(const std::filesystem::path& path, const Dict& tensors,
                       const std::function<Dict(const std::vector<TensorEntry>&)>& metadata) {
  if (is_planning()) return;  // Zeros must not replace the weights of a real run.
  std::vector<TensorEntry> entries;
  std::string placeholder;
  try {
    entries = lay_out(tensors);
    placeholder = header_bytes(entries, metadata(entries));
  } catch (const Error& error) {
    fail(concat("cannot write ", path.string()), error.what());
  }
  // Pending work then runs as one program, and not as one for each tensor that is read.
  const auto on_xla = [](const Dict::Entry& entry) {
    return entry.second.as<at::Tensor>().is_xla();
  };
  if (std::ranges::any_of(tensors, on_xla)) mark_step_boundary();

  DurableFile file(path);
  file.append(placeholder);
  for (TensorEntry& entry : entries) {
    entry.checksum = append_tensor(file, tensors.get<at::Tensor>(entry.name));
  }
  if (const std::string header = header_bytes(entries, metadata(entries)); header != placeholder) {
    file.overwrite(0, header);
  }
  file.commit();
}

}  // namespace firesteel::detail

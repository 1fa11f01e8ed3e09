#include "firesteel/formats/onnx/onnx_file.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <atomic>

#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/onnx/builder/onnx_node.h"
#include "firesteel/formats/onnx/messages.h"
#include "firesteel/formats/onnx/translation.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail::onnx {
namespace {

namespace files = std::filesystem;

constexpr int64_t kOpset = 23;
constexpr int64_t kIrVersion = 11;  // The first that has that opset.
constexpr std::string_view kDataKey = "firesteel.external_data";
constexpr std::string_view kDataEnding = ".data";
constexpr uint64_t kLeastExternalBytes = 1024;  // Shape inference must be able to read shapes.
constexpr uint64_t kPageBytes = 4096;

constexpr int kMetadataField = 14;
constexpr int kInitializerField = 5;

std::atomic<uint64_t> most_bytes_in_one_file = kMostOnnxBytes;

uint64_t byte_count(const Wire& stored) {
  return c10::multiply_integers(stored.sizes()) * c10::elementSize(stored.dtype());
}

at::Tensor values_of(const Wire& stored) {
  const OnnxNode& node = *stored.node();
  if (node.values.defined()) {
    if (node.values.is_xla()) mark_step_boundary();
    return node.values.detach().cpu().to_dense();
  }
  std::vector<at::Tensor> inputs;
  for (const Wire& input : node.inputs) inputs.push_back(values_of(input));
  return node.fold(inputs);
}

// Only one tensor at a time is copied, and only if it is on a device or has other strides.
void with_bytes(const Wire& stored, c10::function_ref<void(std::string_view)> use) {
  const at::Tensor host = values_of(stored).resolve_conj().resolve_neg().contiguous();
  const std::span<char> bytes = bytes_of(host);
  use({bytes.data(), bytes.size()});
}

// An initializer's field in the graph. If it is not external, its bytes follow.
Proto start_of_initializer(const NamedWire& tensor, const std::string& location = "",
                           uint64_t offset = 0) {
  constexpr int kExternalData = 13;
  constexpr int kDataLocation = 14;
  const uint64_t size = byte_count(tensor.wire);
  Proto head = tensor_head(tensor.name, tensor.wire.dtype(), tensor.wire.sizes());
  if (location.empty()) return head.start_of_bytes(kRawData, size);
  return head.message(kExternalData, entry_message("location", location))
      .message(kExternalData, entry_message("offset", std::to_string(offset)))
      .message(kExternalData, entry_message("length", std::to_string(size)))
      .integer(kDataLocation, 1);
}

// The bytes of a model file, with weights left as wires until they are written.
class ModelBytes {
 public:
  // With a `data_name`, the large initializers go into that file.
  ModelBytes(const GraphMessage& graph, const std::string& data_name) {
    pieces_.emplace_back(graph.head.data(), Wire());
    uint64_t offset = 0;
    for (const NamedWire& tensor : graph.initializers) {
      const uint64_t size = byte_count(tensor.wire);
      const bool is_inside = data_name.empty() || size < kLeastExternalBytes;
      const Proto head = start_of_initializer(tensor, is_inside ? "" : data_name, offset);
      const uint64_t field_size = head.data().size() + (is_inside ? size : 0);
      const std::string start = Proto().start_of_bytes(kInitializerField, field_size).data();
      pieces_.emplace_back(start + head.data(), is_inside ? tensor.wire : Wire());
      if (!is_inside) offset += (size + kPageBytes - 1) / kPageBytes * kPageBytes;
    }
    pieces_.insert(pieces_.begin(), {start_of_model(data_name, size()).data(), {}});
  }

  uint64_t size() const {
    uint64_t sum = 0;
    for (const auto& [text, wire] : pieces_) sum += text.size() + (wire ? byte_count(wire) : 0);
    return sum;
  }

  void append_to(DurableFile& file) const {
    for (const auto& [text, wire] : pieces_) {
      file.append(text);
      if (wire) with_bytes(wire, [&](std::string_view bytes) { file.append(bytes); });
    }
  }

 private:
  static Proto start_of_model(const std::string& data_name, uint64_t graph_size) {
    enum ModelField : uint8_t { ir_version = 1, producer, producer_version, graph = 7, opsets };
    Proto model;
    model.integer(ir_version, kIrVersion).bytes(producer, "firesteel");
    model.bytes(producer_version, FIRESTEEL_VERSION);
    model.message(opsets, Proto().bytes(1, "").integer(2, kOpset));
    if (!data_name.empty()) model.message(kMetadataField, entry_message(kDataKey, data_name));
    return model.start_of_bytes(graph, graph_size);
  }

  std::vector<std::pair<std::string, Wire>> pieces_;
};

// Each tensor starts on a page, so that runtimes can map it.
void for_each_external_piece(const GraphMessage& graph,
                             c10::function_ref<void(std::string_view)> use) {
  for (const NamedWire& tensor : graph.initializers) {
    const uint64_t size = byte_count(tensor.wire);
    if (size < kLeastExternalBytes) continue;
    with_bytes(tensor.wire, use);
    use(std::string((kPageBytes - size % kPageBytes) % kPageBytes, '\0'));
  }
}

// The name of the data that an export to `path` wrote for the file that is now there, if any.
std::string own_data_name(const files::path& path) {
  std::string start;
  try {
    const InputFile file(path);
    start = file.read(0, std::min(file.size(), kPageBytes));
  } catch (const Error&) {
    return "";
  }
  const std::string_view entry = proto_bytes(start, kMetadataField);
  const std::string name(proto_bytes(entry, 2));
  const std::string stem = path.filename().string() + '.';
  const bool is_own =
      proto_bytes(entry, 1) == kDataKey && name.starts_with(stem) &&
      name.find_first_not_of("0123456789abcdef", stem.size()) == stem.size() + Checksum::kDigits &&
      name.substr(stem.size() + Checksum::kDigits) == kDataEnding;
  return is_own ? name : "";
}

// The data's name follows from its bytes, so it never replaces other data that an older file at
// `path` points to. Returns that name.
std::string write_pair(const files::path& path, const GraphMessage& graph) {
  Checksum checksum;
  for_each_external_piece(graph, [&](std::string_view bytes) { checksum.add(bytes); });
  const std::string name =
      detail::concat(path.filename().string(), '.', checksum.digits(), kDataEnding);
  const files::path data_path = path.parent_path() / name;
  const ModelBytes model(graph, name);
  if (model.size() > kMostOnnxBytes)
    refuse("its graph alone takes ", model.size(), " bytes; ONNX's limit is ", kMostOnnxBytes);

  DurableFile model_file(path);
  model.append_to(model_file);
  std::error_code ignored;
  const files::file_status replaced = files::status(path, ignored);
  const bool had_data = files::exists(data_path, ignored);
  const bool inherits_access = files::exists(replaced) && !had_data;
  DurableFile data_file(data_path, inherits_access ? FileAccess::owner_only : FileAccess::usual);
  for_each_external_piece(graph, [&](std::string_view bytes) { data_file.append(bytes); });
  try {
    data_file.commit();
    if (inherits_access) files::permissions(data_path, replaced.permissions(), ignored);
    model_file.commit();
  } catch (const Error&) {
    if (!had_data && own_data_name(path) != name) files::remove(data_path, ignored);
    throw;
  }
  return name;
}

}  // namespace

void set_most_onnx_bytes(uint64_t bytes) { most_bytes_in_one_file = bytes; }

void write_onnx(const files::path& path, const graph::BoundGraph& model) {
  const at::NoGradGuard no_grad;
  const GraphMessage graph = graph_message(translate(model));
  const std::string old_data = own_data_name(path);
  std::string new_data;
  if (const ModelBytes whole(graph, ""); whole.size() <= most_bytes_in_one_file) {
    DurableFile file(path);
    whole.append_to(file);
    file.commit();
  } else {
    new_data = write_pair(path, graph);
  }
  std::error_code ignored;  // The new file is whole without it.
  if (!old_data.empty() && old_data != new_data)
    files::remove(path.parent_path() / old_data, ignored);
}

}  // namespace firesteel::detail::onnx

#include "firesteel/formats/packed_value.h"

#include <ATen/ATen.h>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/state_codec.h"
#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

// Each tensor starts at a multiple of the size of the widest element, a complex double.
int64_t aligned_offset(int64_t offset) { return (offset + 15) / 16 * 16; }

void require_whole_message(bool is_whole) {
  if (!is_whole) fail("Distributed", "a rank sent a damaged value");
}

// The tensor whose data follows `offset` in `bytes`. Moves `offset` to the end of that data.
at::Tensor next_tensor_in(const at::Tensor& bytes, int64_t& offset, at::IntArrayRef shape,
                          at::ScalarType type) {
  const int64_t begin = aligned_offset(offset);
  offset = begin + c10::multiply_integers(shape) * static_cast<int64_t>(c10::elementSize(type));
  require_whole_message(begin <= offset && offset <= bytes.numel());
  // A storage of its own: a generator's `set_state` misreads a tensor that has an offset.
  return at::from_blob(
      bytes_of(bytes).data() + begin, shape, [keep = bytes](void* /*place*/) {}, at::dtype(type));
}

}  // namespace

at::Tensor pack_value(const Value& value) {
  const EncodedState state = encode_state({{"value", value}}, StateUse::message);
  Dict kinds;
  int64_t data_size = 0;
  for (const auto& [name, item] : state.tensors) {
    const auto& tensor = item.as<at::Tensor>();
    if (tensor.layout() != at::kStrided) {
      fail("Distributed", "expected a dense or COO tensor to send, got a ", tensor.layout(),
           " one");
    }
    kinds[name] =
        Dict{{"type", static_cast<int64_t>(tensor.scalar_type())}, {"shape", tensor.sizes().vec()}};
    data_size += aligned_offset(tensor.numel() * tensor.element_size());
  }
  // Compact JSON has no line feed of its own.
  const std::string head = state.json + '\n' + write_json(kinds, SIZE_MAX) + '\n';
  int64_t offset = std::ssize(head);
  at::Tensor bytes = at::zeros({aligned_offset(offset) + data_size}, at::kByte);
  head.copy(bytes_of(bytes).data(), head.size());
  for (const auto& [name, item] : state.tensors) {
    const auto& tensor = item.as<at::Tensor>();
    next_tensor_in(bytes, offset, tensor.sizes(), tensor.scalar_type()).copy_(tensor.detach());
  }
  return bytes;
}

Value unpack_value(const at::Tensor& bytes) {
  const std::string_view all(bytes_of(bytes).data(), bytes.nbytes());
  size_t head_size = 0;
  const auto next_line = [&] {
    const size_t end = all.find('\n', head_size);
    require_whole_message(end != std::string_view::npos);
    return all.substr(0, end).substr(std::exchange(head_size, end + 1));
  };
  const std::string_view json = next_line();
  const Value kinds = parse_json(next_line(), SIZE_MAX);
  auto offset = static_cast<int64_t>(head_size);
  Dict tensors;
  for (const auto& [name, item] : kinds.as<Dict>()) {
    const Dict& kind = item.as<Dict>();
    tensors[name] = next_tensor_in(bytes, offset, kind.get<std::vector<int64_t>>("shape"),
                                   static_cast<at::ScalarType>(kind.get<int64_t>("type")));
  }
  Dict state = decode_state(json, tensors, StateUse::message);
  return std::move(state["value"]);
}

}  // namespace firesteel::detail

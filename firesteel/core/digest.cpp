#include "firesteel/core/digest.h"

#include <array>
#include <bit>
#include <functional>
#include <string_view>

#include "firesteel/core/error.h"
#include "firesteel/core/host_tensor.h"

namespace firesteel::detail {
namespace {

uint64_t digest_of_bytes(std::span<const char> bytes) {
  return std::hash<std::string_view>()({bytes.data(), bytes.size()});
}

uint64_t chained(uint64_t earlier, uint64_t next) {
  return digest_of_bytes(std::bit_cast<std::array<char, 16>>(std::array{earlier, next}));
}

at::Tensor plain_on_host(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided) return host_copy(tensor.detach().to_dense());
  return tensor.is_cpu() && tensor.is_contiguous() ? tensor : host_copy(tensor);
}

}  // namespace

uint64_t digest_of(const Value& value) {
  uint64_t digest = 0;
  switch (value.kind()) {
    case Value::Kind::real:
      return std::bit_cast<uint64_t>(value.as<double>());
    case Value::Kind::tensor:
      return digest_of_bytes(bytes_of(plain_on_host(value.as<at::Tensor>())));
    case Value::Kind::list:
      for (const Value& item : value.as<Value::List>()) digest = chained(digest, digest_of(item));
      return digest;
    case Value::Kind::dict:
      for (const auto& [key, item] : value.as<Dict>())
        digest = chained(chained(digest, digest_of_bytes(key)), digest_of(item));
      return digest;
    default:
      return digest_of_bytes(concat(value));
  }
}

uint64_t digest_of_rows(const at::Tensor& tensor) {
  uint64_t sum = 0;
  if (tensor.is_nested() || (tensor.layout() == at::kSparse && tensor.dim() > 1)) {
    for (const at::Tensor& row : tensor.unbind()) sum += digest_of(row);
    return sum;
  }
  const at::Tensor host = plain_on_host(tensor);
  const std::span<const char> bytes = bytes_of(host);
  const size_t rows = host.dim() == 0 ? 1 : host.size(0);
  for (size_t row = 0; row < rows; ++row)
    sum += digest_of_bytes(bytes.subspan(row * (bytes.size() / rows), bytes.size() / rows));
  return sum;
}

}  // namespace firesteel::detail

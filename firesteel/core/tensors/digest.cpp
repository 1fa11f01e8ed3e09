#include "firesteel/core/tensors/digest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <string_view>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/host_tensor.h"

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

std::vector<uint64_t> digests_of_rows(const at::Tensor& tensor) {
  std::vector<uint64_t> digests;
  if (tensor.is_nested() || (tensor.layout() == at::kSparse && tensor.dim() > 1)) {
    for (const at::Tensor& row : tensor.unbind()) digests.push_back(digest_of(row));
    return digests;
  }
  const at::Tensor host = plain_on_host(tensor);
  const std::span<const char> bytes = bytes_of(host);
  digests.resize(host.dim() == 0 ? 1 : host.size(0));
  for (size_t row = 0; row < digests.size(); ++row) {
    const size_t length = bytes.size() / digests.size();
    digests[row] = digest_of_bytes(bytes.subspan(row * length, length));
  }
  return digests;
}

}  // namespace

uint64_t digest_of(const Value& value) {
  const NestingGuard guard;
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

uint64_t digest_of_samples(at::TensorList batch) {
  std::vector<uint64_t> samples;
  for (const at::Tensor& tensor : batch) {
    const std::vector<uint64_t> rows = digests_of_rows(tensor);
    samples.resize(std::max(samples.size(), rows.size()));
    for (size_t i = 0; i < rows.size(); ++i) samples[i] = chained(samples[i], rows[i]);
  }
  return std::reduce(samples.begin(), samples.end());
}

}  // namespace firesteel::detail

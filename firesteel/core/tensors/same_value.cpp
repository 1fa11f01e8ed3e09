#include "firesteel/core/tensors/same_value.h"

#include <algorithm>
#include <cmath>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/host_tensor.h"

namespace firesteel::detail {

bool same_values(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes() || a.dtype() != b.dtype()) return false;
  if (identity_of(a) == identity_of(b)) return true;
  const auto dense = [](const at::Tensor& tensor) {
    return host_copy(tensor.layout() == at::kStrided ? tensor : tensor.to_dense());
  };
  const at::Tensor first = dense(a);
  const at::Tensor second = dense(b);
  return std::ranges::equal(bytes_of(first), bytes_of(second));
}

bool same_values(const Value& a, const Value& b) {
  const NestingGuard guard;
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Value::Kind::real:
      return a.as<double>() == b.as<double>() ||
             (std::isnan(a.as<double>()) && std::isnan(b.as<double>()));
    case Value::Kind::tensor:
      return same_values(a.as<at::Tensor>(), b.as<at::Tensor>());
    case Value::Kind::list:
      return std::ranges::equal(a.as<Value::List>(), b.as<Value::List>(),
                                [](const Value& x, const Value& y) { return same_values(x, y); });
    case Value::Kind::dict:
      return std::ranges::equal(a.as<Dict>(), b.as<Dict>(), [](const auto& x, const auto& y) {
        return x.first == y.first && same_values(x.second, y.second);
      });
    default:
      return concat(a) == concat(b);
  }
}

bool same_keys(const Dict& a, const Dict& b) {
  return std::ranges::equal(a, b, {}, &Dict::Entry::first, &Dict::Entry::first);
}

}  // namespace firesteel::detail

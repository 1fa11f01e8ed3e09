#include "firesteel/data/collate.h"

#include <ATen/ATen.h>

#include "firesteel/core/error.h"

namespace firesteel::detail {

at::Tensor stack_samples(at::TensorList samples) {
  const auto form = [](const at::Tensor& tensor) {
    return tensor.defined() ? concat(tensor.scalar_type(), ' ', tensor.sizes()) : "undefined";
  };
  if (samples.empty()) fail("DefaultCollate", "expected at least one sample, got none");
  const at::Tensor& first = samples[0];
  for (const at::Tensor& sample : samples) {
    if (sample.defined() != first.defined() ||
        (sample.defined() &&
         (sample.sizes() != first.sizes() || sample.dtype() != first.dtype()))) {
      fail("DefaultCollate", "expected samples of one shape and type, got ", form(first), " and ",
           form(sample), "; ",
           sample.defined() && first.defined() && sample.dtype() != first.dtype()
               ? "convert them, as transforms::to_float does images of 8 and 16 bits"
               : "resize or pad them",
           ", or give the loader a collate function");
    }
  }
  return first.defined() ? at::stack(samples) : at::Tensor();
}

std::vector<at::Tensor> stack_fields(const std::vector<std::vector<at::Tensor>>& samples) {
  std::vector<std::vector<at::Tensor>> fields(samples.empty() ? 0 : samples[0].size());
  for (const auto& sample : samples) {
    if (sample.size() != fields.size()) {
      fail("DefaultCollate", "expected samples with the same number of tensors, got ",
           fields.size(), " and ", sample.size());
    }
    for (size_t i = 0; i < fields.size(); ++i) fields[i].push_back(sample[i]);
  }
  std::vector<at::Tensor> batch;
  batch.reserve(fields.size());
  for (const auto& field : fields) batch.push_back(stack_samples(field));
  return batch;
}

at::Tensor stack_numbers(const std::vector<int64_t>& numbers, at::ScalarType type) {
  return at::tensor(numbers, at::kLong).to(type);
}

at::Tensor stack_numbers(const std::vector<double>& numbers, at::ScalarType type) {
  return at::tensor(numbers, at::kDouble).to(type);
}

}  // namespace firesteel::detail

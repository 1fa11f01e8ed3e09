#include "firesteel/data/tensor_loader.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/core/error.h"

namespace firesteel {
namespace {

template <class Batch>
detail::PassIterator<Batch> iterate_rows(const std::vector<at::Tensor>& tensors,
                                         const std::shared_ptr<const detail::DataPass>& pass,
                                         int64_t first) {
  const auto load = [tensors, pass](int64_t batch) -> Batch {
    pass->announce(batch);
    std::vector<at::Tensor> rows = detail::gather_rows(tensors, pass->indices(batch));
    if constexpr (std::same_as<Batch, TensorLoader::Batch>) {
      return {std::move(rows[0]), std::move(rows[1])};
    } else {
      return rows;
    }
  };
  return {load, first, pass->batches};
}

}  // namespace

int64_t detail::common_length(std::string_view where, at::TensorList tensors) {
  if (tensors.empty()) fail(where, "expected at least one tensor, got none");
  for (const at::Tensor& tensor : tensors) {
    if (!tensor.defined() || tensor.dim() == 0) {
      fail(where, "expected tensors with a row for each sample, got ",
           tensor.defined() ? "a scalar" : "an undefined one");
    }
    if (tensor.size(0) != tensors[0].size(0)) {
      fail(where, "expected tensors with the same number of rows, got shapes ", tensors[0].sizes(),
           " and ", tensor.sizes());
    }
  }
  return tensors[0].size(0);
}

// The indices are data, not offsets of a slice, so that XLA compiles one program for all batches.
std::vector<at::Tensor> detail::gather_rows(at::TensorList tensors, std::span<const int64_t> rows) {
  at::Tensor host = at::empty({std::ssize(rows)}, at::kLong);
  std::ranges::copy(rows, host.mutable_data_ptr<int64_t>());
  at::Tensor indices = host;
  std::vector<at::Tensor> gathered;
  gathered.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    if (indices.device() != tensor.device()) {
      indices = host.to(tensor.device(), at::kLong, /*non_blocking=*/true);
    }
    gathered.push_back(tensor.index_select(0, indices));
  }
  return gathered;
}

TensorListLoader::TensorListLoader(std::vector<at::Tensor> tensors,
                                   const TensorLoaderOptions& options)
    : LoaderBase({"TensorListLoader", detail::common_length("TensorListLoader", tensors), options}),
      tensors_(std::move(tensors)) {}

TensorListLoader::Iterator TensorListLoader::begin() {
  return iterate_rows<Batch>(tensors_, passes_.next(), 0);
}

TensorListLoader::Iterator TensorListLoader::resume_at(int64_t index) {
  return iterate_rows<Batch>(tensors_, passes_.current(index), index);
}

TensorLoader::TensorLoader(at::Tensor inputs, at::Tensor targets,
                           const TensorLoaderOptions& options)
    : LoaderBase(
          {"TensorLoader", detail::common_length("TensorLoader", {inputs, targets}), options}),
      tensors_{std::move(inputs), std::move(targets)} {}

TensorLoader::Iterator TensorLoader::begin() {
  return iterate_rows<Batch>(tensors_, passes_.next(), 0);
}

TensorLoader::Iterator TensorLoader::resume_at(int64_t index) {
  return iterate_rows<Batch>(tensors_, passes_.current(index), index);
}

}  // namespace firesteel

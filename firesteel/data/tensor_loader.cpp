#include "firesteel/data/tensor_loader.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/core/refusal.h"
#include "firesteel/data/dataset.h"

namespace firesteel {
namespace {

template <class Batch>
detail::PassIterator<Batch> iterate_rows(const std::vector<at::Tensor>& tensors,
                                         const std::shared_ptr<const detail::DataPass>& pass,
                                         int64_t first,
                                         const std::vector<std::string>& names = {}) {
  const auto load = [tensors, pass, names](int64_t batch) -> Batch {
    pass->announce(batch);
    std::vector<at::Tensor> rows = detail::gather_rows(tensors, pass->indices(batch));
    if constexpr (std::same_as<Batch, TensorLoader::Batch>) {
      return {std::move(rows[0]), std::move(rows[1])};
    } else if constexpr (std::same_as<Batch, Dict>) {
      Dict named;
      for (size_t i = 0; i < names.size(); ++i) named[names[i]] = rows[i];
      return named;
    } else {
      return rows;
    }
  };
  return {load, first, pass->batches};
}

int64_t common_named_length(std::string_view where, const Dict& tensors) {
  if (tensors.empty()) detail::fail(where, "expected at least one tensor, got none");
  const auto& [first_name, first] = *tensors.begin();
  for (const auto& [name, value] : tensors) {
    const bool is_tensor = value.kind() == Value::Kind::tensor;
    if (!is_tensor || value.as<at::Tensor>().dim() == 0) {
      detail::fail(where, "expected ", detail::in_quotes(name),
                   " to be a tensor with a row for each sample, got ",
                   is_tensor ? "a scalar" : "no tensor");
    }
    if (value.as<at::Tensor>().size(0) != first.as<at::Tensor>().size(0)) {
      detail::fail(where, "expected tensors with the same number of rows, got ",
                   detail::in_quotes(first_name), " of shape ", first.as<at::Tensor>().sizes(),
                   " and ", detail::in_quotes(name), " of shape ", value.as<at::Tensor>().sizes());
    }
  }
  return first.as<at::Tensor>().size(0);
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

TensorDictLoader::TensorDictLoader(const Dict& tensors, const TensorLoaderOptions& options)
    : LoaderBase({"TensorDictLoader", common_named_length("TensorDictLoader", tensors), options}) {
  for (const auto& [name, tensor] : tensors) {
    names_.push_back(name);
    tensors_.push_back(tensor.as<at::Tensor>());
  }
}

TensorDictLoader::Iterator TensorDictLoader::begin() {
  return iterate_rows<Batch>(tensors_, passes_.next(), 0, names_);
}

TensorDictLoader::Iterator TensorDictLoader::resume_at(int64_t index) {
  return iterate_rows<Batch>(tensors_, passes_.current(index), index, names_);
}

std::vector<Dict> random_split(const Dict& tensors, const std::vector<double>& fractions,
                               uint64_t seed) {
  std::vector<Dict> parts;
  const int64_t size = common_named_length("random_split", tensors);
  for (const at::Tensor& rows : random_split(size, fractions, seed)) {
    Dict& part = parts.emplace_back();
    for (const auto& [name, value] : tensors) {
      const at::Tensor& tensor = value.as<at::Tensor>();
      part[name] = tensor.index_select(0, rows.to(tensor.device()));
    }
  }
  return parts;
}

}  // namespace firesteel

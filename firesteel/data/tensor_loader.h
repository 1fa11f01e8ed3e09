#pragma once

#include <ATen/core/Tensor.h>
#include <torch/data/example.h>

#include <optional>
#include <span>
#include <vector>

#include "firesteel/data/passes.h"

namespace firesteel {

struct TensorLoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Leaves out a last batch that is short.
  bool drop_last = false;
  /// By default, drawn from LibTorch's generator when the loader is made.
  std::optional<uint64_t> seed;
  /// In place of `shuffle`.
  std::optional<Sampler> sampler;
  /// Under a launcher, `batch_size` is that of all ranks together, unless this is `never`.
  Sharding sharding = Sharding::automatic;
};

/// Batches of rows of tensors that are in memory, on any device. A batch is a copy, gathered in one
/// operation for each tensor. Its order depends on the seed and the number of the pass alone.
class FIRESTEEL_API TensorListLoader : public detail::LoaderBase {
 public:
  using Batch = std::vector<at::Tensor>;
  using Iterator = detail::PassIterator<Batch>;

  explicit TensorListLoader(std::vector<at::Tensor> tensors,
                            const TensorLoaderOptions& options = {});

  /// Starts the next pass.
  Iterator begin();
  /// Goes back into the current pass at batch `index`, without loading those before it.
  Iterator resume_at(int64_t index);

 private:
  std::vector<at::Tensor> tensors_;
};

/// As TensorListLoader, for inputs and targets.
class FIRESTEEL_API TensorLoader : public detail::LoaderBase {
 public:
  using Batch = torch::data::Example<>;
  using Iterator = detail::PassIterator<Batch>;

  TensorLoader(at::Tensor inputs, at::Tensor targets, const TensorLoaderOptions& options = {});

  Iterator begin();
  Iterator resume_at(int64_t index);

 private:
  std::vector<at::Tensor> tensors_;
};

/// As TensorListLoader, for tensors by name, such as `read_npz` returns. Each batch has the same
/// names.
class FIRESTEEL_API TensorDictLoader : public detail::LoaderBase {
 public:
  using Batch = Dict;
  using Iterator = detail::PassIterator<Batch>;

  explicit TensorDictLoader(const Dict& tensors, const TensorLoaderOptions& options = {});

  Iterator begin();
  Iterator resume_at(int64_t index);

 private:
  std::vector<std::string> names_;
  std::vector<at::Tensor> tensors_;
};

/// Shuffles the rows of tensors by name, and cuts them into parts, which are copies. The
/// `fractions` add up to 1.
FIRESTEEL_API std::vector<Dict> random_split(const Dict& tensors,
                                             const std::vector<double>& fractions, uint64_t seed);

namespace detail {

/// The number of rows that all of `tensors` have. Throws if they differ.
FIRESTEEL_API int64_t common_length(std::string_view where, at::TensorList tensors);
FIRESTEEL_API std::vector<at::Tensor> gather_rows(at::TensorList tensors,
                                                  std::span<const int64_t> rows);

}  // namespace detail
}  // namespace firesteel

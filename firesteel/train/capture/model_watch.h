#pragma once

#include <span>
#include <unordered_map>

#include "firesteel/optim/optimizer_ref.h"
#include "firesteel/train/forward/model_view.h"

namespace firesteel::detail::capture {

using WeakLeaf = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

/// The tensors that a backward pass from `loss` gives gradients to.
std::vector<WeakLeaf> leaves_under(const at::Tensor& loss);

/// The model and the optimizer as recordings found them.
class ModelWatch {
 public:
  ModelWatch(const ModelView& model, const torch::optim::Optimizer& optimizer);
  /// For inference, which has no optimizer.
  explicit ModelWatch(std::span<const ModelView> models);

  /// The parameters of either that get gradients, each once.
  const std::vector<at::Tensor>& leaves() const { return leaves_; }
  /// For each of the optimizer's parameters, its index in `leaves`. A frozen one has none.
  const std::vector<std::optional<size_t>>& leaves_of_optimizer() const { return of_optimizer_; }
  bool knows(const WeakLeaf& leaf) const { return known_.contains(leaf._unsafe_get_target()); }
  /// Adds it to the end of `leaves` if it is new and still alive, as one of a second model is.
  void adopt(const WeakLeaf& leaf);
  /// Whether a module is gone, or a tensor was frozen, thawed or moved.
  bool has_changed() const;
  /// As that, or the optimizer has other parameters.
  bool has_changed(const torch::optim::Optimizer& optimizer) const;
  /// Appends whether each module is in training mode.
  void describe_modes(std::vector<int64_t>& key) const;
  bool has_module_in_training() const;
  /// That of the first tensor, if there is one.
  std::optional<c10::Device> device() const;
  /// The name of the tensor in `storage`, for messages, or "" if it is none of the model's.
  std::string name_of(const c10::Storage& storage) const;

 private:
  struct Seen {
    at::Tensor tensor;
    std::string name;
    c10::Storage storage;
    bool requires_grad;
  };

  void see(std::string name, const at::Tensor& tensor);
  void see_parameters(const ModelView& model);
  void see_buffers_and_modules(const ModelView& model);

  std::vector<Seen> seen_;
  std::unordered_map<const void*, std::optional<size_t>> known_;  // To its index in `leaves_`.
  std::unordered_map<const void*, size_t> seen_in_storage_;
  std::vector<at::Tensor> leaves_;
  std::vector<at::Tensor> optimized_;
  std::vector<std::optional<size_t>> of_optimizer_;
  std::vector<const torch::nn::Module*> modules_;
  // Those of `modules_` that a shared pointer owns. The user keeps the others alive.
  std::vector<std::weak_ptr<torch::nn::Module>> owned_;
  std::vector<torch::jit::Module> scripts_;
};

}  // namespace firesteel::detail::capture

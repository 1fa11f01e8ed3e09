#pragma once

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <filesystem>
#include <map>
#include <optional>

#include "firesteel/core/value.h"
#include "firesteel/exported/exported_layer.h"
#include "firesteel/train/forward/fixed_model.h"

namespace firesteel {
namespace detail {
struct AdapterOrigin;
struct ExportedPrograms;
namespace graph {
struct ModelGraph;
}
}  // namespace detail

/// An input or an output of an exported model, as its file describes it.
struct ExportedTensor {
  struct Size {
    int64_t min = 0;
    std::optional<int64_t> max;  ///< Empty if there is no limit.
    bool is_fixed() const { return max == min; }
  };

  std::string name;
  /// `Undefined` for one that is a number and not a tensor.
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  std::vector<Size> sizes;
};

struct ExportedOptions {
  /// Which program to load from an archive that has several. By default the only one, or the pair
  /// `train` and `eval` (or `train` and `model`), or `model`.
  std::string program;
  /// The namespaces of operators that the model may call beside `aten`, such as "torchvision". Your
  /// program must have registered them.
  std::vector<std::string> operators;
  /// The export drops the backward pass of a Python `autograd.Function`, so a gradient through one
  /// is refused. Set this if the derivative of its forward pass is right.
  bool differentiate_functions = false;
};

/// A model that `load_exported` has read. Its submodules, parameters and buffers have their names
/// in Python, and each submodule has its own `train()` and `eval()`.
class FIRESTEEL_API ExportedModuleImpl : public detail::ExportedLayer, public detail::FixedModel {
 public:
  explicit ExportedModuleImpl(const std::filesystem::path& path,
                              const ExportedOptions& options = {});

  /// Takes the inputs by name, or by position as "0", "1" and so on, and returns all outputs.
  /// Outputs with no name are "0", "1" and so on. A nested input or output has its keys joined by
  /// dots, or is a nested Dict or List among the inputs.
  Dict forward(const Dict& inputs);
  /// Takes the inputs by position, and returns the first output.
  at::Tensor forward(const std::vector<at::Tensor>& inputs);
  template <std::convertible_to<at::Tensor>... Tensors>
  at::Tensor forward(const Tensors&... inputs) {
    return forward(std::vector<at::Tensor>{inputs...});
  }

  /// By position.
  const std::vector<ExportedTensor>& inputs() const;
  const std::vector<ExportedTensor>& outputs() const;
  std::vector<std::string> input_names() const override;
  int64_t revision() const override;
  /// The texts that were given to `torch.export.save` as `extra_files`, by name.
  const std::map<std::string, std::string>& extra_files() const;

  /// As `Module::parameters`, with a tied weight only once. `named_parameters` has all its names.
  std::vector<at::Tensor> parameters(bool recurse = true) const;

  /// In a model that was exported in training mode, a layer that was then in evaluation mode stays
  /// so until its own `train()` is called.
  void train(bool on = true) override;
  /// Throws what `forward` would in that mode, if the export cannot switch to it.
  void check_mode(bool training) const;

  /// From now on, the layers of these names keep none of their activations, and run again in the
  /// backward pass. A `*` stands for one part of a name, as in "model.layers.*". It replaces the
  /// earlier choice, and throws if a name fits no layer that runs.
  void checkpoint_activations(const std::vector<std::string>& layers);

  /// A dtype applies to the floating tensors. Throws if the graph names a floating dtype, which a
  /// cast of the weights would not change.
  void to(c10::Device device, c10::ScalarType dtype, bool non_blocking = false) override;
  void to(c10::ScalarType dtype, bool non_blocking = false) override;
  void to(c10::Device device, bool non_blocking = false) override;

  /// A copy with weights of its own.
  std::shared_ptr<torch::nn::Module> clone(
      const std::optional<c10::Device>& device = std::nullopt) const override;

  /// \cond
  explicit ExportedModuleImpl(std::shared_ptr<detail::ExportedPrograms> programs);
  /// The graph that runs in training mode.
  const detail::graph::ModelGraph& graph() const;
  const detail::ExportedPrograms& programs() const { return *programs_; }
  /// One for each of the graph's layers: its mode after `train(training)`.
  std::vector<bool> modes_for(bool training) const;
  /// Null for a model with no LoRA.
  const detail::AdapterOrigin* adapter_origin() const;
  /// \endcond

 private:
  void clone_(Module& other, const std::optional<c10::Device>& device) override;
  void move_tensors(const at::TensorOptions& options, bool non_blocking);
  void set_modes(c10::function_ref<bool(size_t)> is_training);
  std::vector<bool> current_modes() const;

  std::shared_ptr<detail::ExportedPrograms> programs_;
  std::vector<ExportedLayer*> layers_;                // One for each of the graph's.
  std::vector<std::shared_ptr<ExportedLayer>> held_;  // All but the model itself.
};

/// The holder of an ExportedModuleImpl, as `torch::nn::Linear` is of a `LinearImpl`.
TORCH_MODULE(ExportedModule);

/// Reads a file of `torch.export.save` onto the CPU, in the mode in which it was exported. It runs
/// no code from the file, and throws a FileError for what it cannot run.
FIRESTEEL_API ExportedModule load_exported(const std::filesystem::path& path,
                                           const ExportedOptions& options = {});

}  // namespace firesteel

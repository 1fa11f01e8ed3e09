#pragma once

#include "firesteel/exported/adapter_origin.h"
#include "firesteel/exported/exported_module.h"
#include "firesteel/graph/model/model_run.h"

namespace firesteel::detail {

/// A graph, and the tensors that it runs on.
struct BoundProgram {
  std::shared_ptr<const graph::ModelGraph> graph;
  std::vector<at::Tensor> weights;  ///< One for each of the graph's.
  std::shared_ptr<const graph::ModelSegments> segments;
};

/// All that an exported model has beside its modules.
struct ExportedPrograms {
  ExportedPrograms(const std::filesystem::path& path, const ExportedOptions& options);

  /// The program that runs when the model itself is in that mode.
  const BoundProgram& in_mode(bool training) const { return training ? all.front() : all.back(); }
  /// Each weight once, the constants too.
  std::vector<at::Tensor> tensors() const;
  /// Gives each weight a new tensor. Tied ones stay tied.
  void replace_tensors(c10::function_ref<at::Tensor(const at::Tensor&)> make);

  /// A copy of the graph of that mode, on the same weights, with the dtypes that a cast has given.
  graph::BoundGraph bound_graph(bool training) const;

  /// Refuses if a layer cannot run in its mode. `is_training` has one for each layer.
  void check_modes(const std::vector<bool>& is_training) const;
  /// One value for each of the graph's outputs.
  graph::ModelValues run(std::vector<bool> is_training, const graph::ModelValues& inputs) const;
  void checkpoint_activations(const std::vector<std::string>& patterns);

  std::string file_name;
  std::vector<BoundProgram> all;  ///< One, or that for training and then that for evaluation.
  std::vector<ExportedTensor> inputs;
  std::vector<ExportedTensor> outputs;
  std::map<std::string, std::string> extra_files;
  std::shared_ptr<const AdapterOrigin> adapter_origin;  ///< Null for a model with no LoRA.
  std::string names_dtype;  ///< A node that names a floating dtype. Empty if none does.
  std::optional<c10::ScalarType> floats;  ///< What the model has been cast to.
  bool differentiates_functions;
  int64_t revision = 0;  ///< Counts the calls of `checkpoint_activations`.
};

}  // namespace firesteel::detail

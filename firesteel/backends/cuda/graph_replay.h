#pragma once

#include "firesteel/backends/cuda/graph_stream.h"

namespace firesteel::detail::cuda {

/// A step as one graph, and its update as a second. Results are copied out at once, so the steps
/// of all shapes can share their memory, and come in any order.
class GraphReplay final : public UpdatingReplay {
 public:
  /// Captures `body` on `stream`, which is entered. It keeps `inputs`, and copies each batch into
  /// them.
  GraphReplay(GraphStream& stream, const graph::Graph& step, const graph::Bindings& bindings,
              at::TensorList inputs, graph::TracedBody body);

  std::vector<at::Tensor> run(at::TensorList inputs, std::span<const double> numbers) override;
  std::vector<at::Tensor> run_and_update(at::TensorList inputs, const UpdateCalls& update) override;
  bool is_stale() const override;

  /// Gives its graphs up, and so becomes stale. Returns how often it ran.
  int64_t drop();
  /// Lives as long as this does.
  std::weak_ptr<GraphReplay> handle() const { return self_; }

 private:
  void launch(at::TensorList inputs);
  void set_numbers(const std::vector<double>& numbers);
  void launch_update(const UpdateCalls& update);
  std::vector<at::Tensor> copy_outputs(std::span<const size_t> unused) const;

  GraphStream& stream_;
  c10::Device device_;
  std::vector<at::Tensor> inputs_;
  std::vector<std::pair<c10::Storage, const void*>> addresses_;
  std::unique_ptr<KernelGraph> step_;
  int64_t runs_ = 0;

  std::vector<at::Tensor> numbers_;
  std::vector<double> values_;  // Those that `numbers_` hold.
  std::vector<int64_t> update_key_;
  std::unique_ptr<KernelGraph> update_;  // Null until `update_key_` has lasted.
  int64_t updates_with_key_ = 0;
  int64_t updates_before_capture_ = 1;

  std::shared_ptr<GraphReplay> self_{this, [](GraphReplay* /*unowned*/) {}};
};

}  // namespace firesteel::detail::cuda

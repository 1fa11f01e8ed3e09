#pragma once

#include "firesteel/backends/xla/aten/draft.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/devices/replay.h"

namespace firesteel::detail::xla {

/// A graph as one StableHLO function. Its arguments are the graph's inputs on the device, the
/// random keys and the rates. Its results are the changed inputs, the outputs' blocks, and a fault
/// code if anything is checked. An input on the host is a constant of the function.
class FunctionReplay final : public Replay {
 public:
  /// Needs the graph lock, and throws NotAFunction. It sets `host_has_changed` when it finds that
  /// an input on the host has changed, and takes no such input if that is set.
  FunctionReplay(const graph::Graph& graph, const graph::Bindings& bindings, at::TensorList inputs,
                 bool& host_has_changed);

  std::vector<at::Tensor> run(at::TensorList inputs, std::span<const double> numbers) override;
  bool is_stale() const override;

 private:
  /// A parameter, a buffer or a state, and the form in which the function takes it.
  struct DeviceInput {
    at::Tensor whole;  // Reads as a value of `type`.
    LazyType type;
    Shape order;
    bool is_changed;
  };
  struct HostInput {
    c10::Storage storage;
    std::string bytes;
  };
  struct OutputBlock {
    size_t bytes;
    Shape order;
    bool has_value;
  };
  struct ReplayOutput {
    graph::TensorType type;
    std::optional<size_t> block;  // An index of `blocks_`. Empty for an undefined output.
  };
  struct SentRate {
    size_t number;
    RateFormula formula;
    ScalarType dtype;
  };

  /// Returns a storage for each of the graph's inputs, and adds their placeholders to `arguments`.
  std::vector<c10::Storage> take_inputs(const graph::Graph& graph, const graph::Bindings& bindings,
                                        at::TensorList inputs, Lazies& arguments);
  void take_host_input(const graph::Input& input, const c10::Storage& storage);
  void take_keys_and_rates(const FunctionDraft& draft, Lazies& arguments);
  void take_outputs(const graph::Graph& graph, at::TensorList outputs, Lazies& results);

  DeviceIndex device_;
  bool& host_has_changed_;
  std::shared_ptr<const LazyFunction> function_;
  std::vector<size_t> user_inputs_;  // Those that it uses.
  std::vector<DeviceInput> device_inputs_;
  std::vector<HostInput> host_inputs_;
  std::vector<std::optional<at::Generator>> generators_;
  std::vector<SentRate> rates_;
  std::vector<OutputBlock> blocks_;
  std::vector<ReplayOutput> outputs_;
  bool has_fault_ = false;
};

}  // namespace firesteel::detail::xla

#pragma once

#include <c10/util/ScopeExit.h>

#include <optional>
#include <utility>
#include <vector>

#include "firesteel/checkpoint/saved_objects.h"
#include "firesteel/core/supervised_output.h"
#include "firesteel/handlers/subjects/output_value.h"

namespace firesteel {

struct LRFinderOptions {
  /// The optimizer steps of the sweep.
  int64_t num_iter = 100;
  /// By default, the first group's own learning rate. The other groups keep their ratios to it.
  std::optional<double> start_lr;
  double end_lr = 10;
  /// Raises the rate in equal steps. By default, by equal factors.
  bool linear = false;
  /// The share of the newest loss in the smoothed one; 0 turns smoothing off.
  double smooth_f = 0.05;
  /// The sweep ends when the smoothed loss is this many times its lowest, or not finite.
  double diverge_th = 5;
  /// What to restore beside the tensors that the sweep changes and all that the trainer tracks.
  SavedObjects objects;
};

/// Trains briefly at a rising learning rate, to see at which the loss falls fastest.
class FIRESTEEL_API FastaiLRFinder {
 public:
  struct Point {
    std::vector<double> lrs;  ///< For each parameter group.
    double loss;              ///< Smoothed.
  };

  explicit FastaiLRFinder(LRFinderOptions options = {});

  /// Runs the sweep. Then, even after an error, it restores the trainer, the model, the optimizer,
  /// the gradients, the data's order and the random generators. The trainer's handlers run too,
  /// except that checkpoints and loggers pause. `loss` picks the loss from the output.
  template <class Engine, class Data, class Loss = detail::LossOrWhole>
  void run(Engine&& trainer, const OptimizerRef& optimizer, Data&& data, Loss loss = {}) {
    std::optional<AnyStateful> order;
    if constexpr (Stateful<std::remove_reference_t<Data>>) {
      order = {[&] { return data.state_dict(); },
               [&](const Dict& state) { data.load_state_dict(state); }};
    }
    auto& output = trainer.state().output;
    const auto restore = c10::make_scope_exit(
        [&output, earlier = std::exchange(output, {})]() mutable { output = std::move(earlier); });
    detail::ValueReader read = detail::value_reader<std::remove_cvref_t<Engine>>(std::move(loss));
    if constexpr (std::same_as<Loss, detail::LossOrWhole> &&
                  std::same_as<decltype(output), SupervisedOutput&>) {
      read = [&output](const EngineBase& /*engine*/) { return labelled_loss(output); };
    }
    sweep(trainer, optimizer, order, read,
          [&](const RunOptions& options) { trainer.run(data, options); });
  }

  /// One point for each optimizer step of the last sweep.
  const std::vector<Point>& get_results() const { return results_; }
  /// The first group's rate at the steepest fall before the lowest loss.
  double lr_suggestion() const { return steepest().lrs.front(); }
  /// Gives each group the rate that it had there.
  void apply_suggested_lr(torch::optim::Optimizer& optimizer) const;

 private:
  /// Null for a batch with no label, whose loss of NaN says nothing about the rate.
  static Value labelled_loss(const SupervisedOutput& output);
  void sweep(EngineBase& trainer, const OptimizerRef& optimizer,
             const std::optional<AnyStateful>& order, const detail::ValueReader& loss,
             const std::function<void(const RunOptions&)>& run);
  bool record(std::vector<double> lrs, double loss);
  const Point& steepest() const;

  LRFinderOptions options_;
  std::vector<Point> results_;
};

}  // namespace firesteel

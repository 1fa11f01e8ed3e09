#pragma once

#include "firesteel/train/trainer.h"

namespace firesteel {

namespace events {

/// Around each piece of a sequence. At the second, `state.output` is that piece's.
inline const Event time_iteration_started("time_iteration_started");
inline const Event time_iteration_completed("time_iteration_completed");

}  // namespace events

struct TbpttOptions {
  /// The time steps in a piece.
  int64_t tbtt_step = 0;
  /// The dimension of time in `x` and `y`.
  int64_t dim = 0;
};

namespace detail {

/// `x` and `y` cut into pieces along time.
FIRESTEEL_API std::vector<torch::data::Example<>> split_in_time(const at::Tensor& x,
                                                                const at::Tensor& y,
                                                                const TbpttOptions& options);
/// The mean of the pieces' losses by their lengths, and their predictions joined.
FIRESTEEL_API SupervisedOutput join_in_time(const std::vector<SupervisedOutput>& pieces,
                                            const TbpttOptions& options);
FIRESTEEL_API void check_tbptt(const TbpttOptions& options, const TrainerOptions<>& training);

}  // namespace detail

/// A trainer for truncated backpropagation through time. Each batch is cut into pieces, and each
/// piece is a batch of its own for the optimizer. The model is called as `model(x)` for the first
/// and `model(x, hidden)` for the rest, and returns `(y_pred, hidden)`, as LibTorch's RNNs do.
template <class Model, class LossFn>
SupervisedEngine create_supervised_tbptt_trainer(Model&& model, OptimizerRef optimizer,
                                                 LossFn&& loss_fn, const TbpttOptions& tbptt,
                                                 TrainerOptions<> options = {}) {
  detail::check_tbptt(tbptt, options);
  auto held = detail::hold(std::forward<Model>(model));
  const auto core = std::make_shared<detail::TrainingCore>(
      detail::view_of(held), std::move(optimizer), detail::settings_of(options));
  SupervisedEngine trainer(
      [=, loss_fn = detail::hold(std::forward<LossFn>(loss_fn)), reader = detail::LossReader()](
          SupervisedEngine& engine, torch::data::Example<>& batch) mutable {
        using Result = decltype(detail::call_forward(held, batch.data));
        std::optional<std::tuple_element_t<1, Result>> hidden;
        const auto inputs = detail::prepare(options, batch, core->device());
        std::vector<SupervisedOutput> outputs;
        for (const auto& piece : detail::split_in_time(inputs.first, inputs.second, tbptt)) {
          engine.fire(events::time_iteration_started);
          const auto before = hidden;
          core->step(engine, [&]() -> detail::TrainingCore::Loss {
            const auto [y_pred, after] = before ? detail::call_forward(held, piece.data, *before)
                                                : detail::call_forward(held, piece.data);
            const at::Tensor& predicted = y_pred;
            at::Tensor target = piece.target;
            auto [loss, count] = reader.read(
                [&]() -> at::Tensor { return detail::call_forward(loss_fn, predicted, target); },
                &predicted, &target, !options.count && core->needs_count());
            hidden = detail::detached(after);
            engine.state().output = {loss.detach(), y_pred.detach(), piece.target};
            return {std::move(loss), options.count ? options.count(piece.data, piece.target)
                                                   : count.value_or(piece.target.numel())};
          });
          outputs.push_back(engine.state().output);
          engine.fire(events::time_iteration_completed);
        }
        return detail::join_in_time(outputs, tbptt);
      });
  core->attach(trainer);
  return trainer;
}

}  // namespace firesteel

#pragma once

#include "firesteel/train/trainer.h"

namespace firesteel {

namespace events {

/// These fire before and after each piece of a sequence. In `time_iteration_completed`,
/// `state.output` is that piece's.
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
/// The loss that the pieces have as one, and their predictions joined.
FIRESTEEL_API SupervisedOutput join_in_time(const std::vector<SupervisedOutput>& pieces,
                                            const std::vector<Count>& counts,
                                            const TbpttOptions& options);
FIRESTEEL_API void check_tbptt(const TbpttOptions& options, const TrainerOptions<>& training);

/// The user's model and loss, and the forward pass over one piece.
template <class Model, class LossFn>
class TbpttFunctions {
 public:
  using Hidden = std::optional<
      std::tuple_element_t<1, decltype(call_forward(std::declval<Model&>(), at::Tensor()))>>;
  struct Result {
    at::Tensor loss;
    std::optional<Count> count;
    at::Tensor y_pred;
    Hidden hidden;
  };

  TbpttFunctions(Model model, LossFn loss_fn)
      : model_(std::move(model)), loss_fn_(std::move(loss_fn)) {}

  Result forward(torch::data::Example<> piece, const Hidden& hidden) {
    const auto [y_pred, after] =
        hidden ? call_forward(model_, piece.data, *hidden) : call_forward(model_, piece.data);
    const at::Tensor& predicted = y_pred;
    auto [loss, count, is_second_call] = reader_.read(
        [&]() -> at::Tensor { return call_forward(loss_fn_, predicted, piece.target); }, &predicted,
        &piece.target, /*wants_count=*/true);
    return {std::move(loss), std::move(count), predicted.detach(), detached(after)};
  }

 private:
  Model model_;
  LossFn loss_fn_;
  LossReader reader_;
};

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
  const detail::ModelView view = detail::view_of(held);
  const auto functions =
      std::make_shared<detail::TbpttFunctions<decltype(held), decltype(detail::hold(
                                                                  std::forward<LossFn>(loss_fn)))>>(
          std::move(held), detail::hold(std::forward<LossFn>(loss_fn)));
  const auto core = std::make_shared<detail::TrainingCore>(
      view, std::move(optimizer), detail::settings_of(options),
      [functions](const Value& outline, std::optional<c10::Device> device) {
        const auto piece =
            convert_tensor(outline.as<std::vector<at::Tensor>>(), device.value_or(c10::kCPU));
        functions->forward({piece.at(0), piece.at(1)}, {});
      });
  SupervisedEngine trainer([=](SupervisedEngine& engine, torch::data::Example<>& batch) mutable {
    core->forgo_capture("it carries a state from one piece of a batch to the next");
    const auto inputs = detail::prepare(options, batch, core->device(), core->sharing());
    typename decltype(functions)::element_type::Hidden hidden;
    std::vector<SupervisedOutput> outputs;
    std::vector<Count> counts;
    for (const auto& piece : detail::split_in_time(inputs.first, inputs.second, tbptt)) {
      engine.fire(events::time_iteration_started);
      const auto before = hidden;
      detail::Parts parts{{piece.data, piece.target}};
      detail::for_each_tensor(before, [&](const at::Tensor& one) { parts.tensors.push_back(one); });
      Count& count = counts.emplace_back(options.count ? options.count(piece.data, piece.target)
                                                       : Count(piece.target.numel()));
      const auto forward = [&](at::TensorList /*parts*/) -> detail::Prediction {
        auto made = functions->forward(piece, before);
        hidden = std::move(made.hidden);
        engine.state().output = {made.loss.detach(), made.y_pred, piece.target};
        if (options.count || !made.count) return {made.loss};
        count = *made.count;
        return {.loss = made.loss, .count = core->needs_count() ? made.count : std::nullopt};
      };
      core->step(engine, parts, forward, Count(count),
                 [&] { return Value::List{piece.data, piece.target}; });
      outputs.push_back(engine.state().output);
      engine.fire(events::time_iteration_completed);
    }
    return detail::join_in_time(outputs, counts, tbptt);
  });
  core->attach(trainer);
  return trainer;
}

}  // namespace firesteel

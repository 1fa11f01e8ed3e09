#pragma once

#include <memory>
#include <optional>

#include "firesteel/core/supervised_output.h"
#include "firesteel/handlers/subjects/output_value.h"

namespace firesteel {

struct TerminateOnNanOptions {
  /// The iterations between two reads of an accelerator. The end of an epoch reads it too.
  int64_t check_every = 50;
};

namespace detail {
/// The output's loss, or 0 if that is NaN only because its batch has no label.
FIRESTEEL_API at::Tensor loss_if_labelled(const SupervisedOutput& output);
}  // namespace detail

/// Warns and terminates the engine when its output holds NaN or infinity. What is on the host is
/// checked at once. What is on a device is checked there in every step, and the outcome is read
/// now and then, so the run may go on for up to `check_every` iterations. Copies share their state.
class FIRESTEEL_API TerminateOnNan {
 public:
  explicit TerminateOnNan(const TerminateOnNanOptions& options = {});

  /// Watches `transform(output)`: by default the output's `loss`, or if it has none, all of it.
  template <std::derived_from<EngineBase> Engine, class Transform = detail::LossOrWhole>
  void attach(Engine& engine, Transform transform = {}) const {
    if constexpr (std::same_as<Transform, detail::LossOrWhole> &&
                  std::same_as<typename Engine::Output, SupervisedOutput>) {
      watch(engine, detail::value_reader<Engine>(&detail::loss_if_labelled));
    } else {
      watch(engine, detail::value_reader<Engine>(std::move(transform)));
    }
  }

  /// The first iteration whose output was not finite, once that has stopped the run.
  std::optional<int64_t> failed_iteration() const;

 private:
  struct Streak;

  void watch(EngineBase& engine, detail::ValueReader read) const;

  std::shared_ptr<Streak> streak_;
};

}  // namespace firesteel

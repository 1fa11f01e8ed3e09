#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "firesteel/engine/engine_base.h"
#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail {

/// Watches an engine's first steps, so that handlers can check what a hand-written step trains.
/// Until it has seen two steps train, it watches 32 more at each power of two, and after that 8 if
/// it has tensors to `keep`.
class StepAudit final : public EngineObserver {
 public:
  /// `earlier` has seen the step before, or is null.
  using Check =
      std::function<void(EngineBase& engine, const TensorWatch& step, const TensorWatch* earlier)>;

  /// The engine's audit, which starts with the first call.
  static std::shared_ptr<StepAudit> of(EngineBase& engine);

  /// `check` runs after the handlers of each watched iteration.
  void add(Check check) { checks_.push_back(std::move(check)); }
  /// Chooses the tensors whose changes `TensorWatch::undo` can take back.
  void keep(TensorWatch::Choice choice) { keep_ = std::move(choice); }
  /// The watch of the step that is running, or null. It is marked after each `optimizer_stepped`.
  const TensorWatch* running() const { return is_running_ ? watch_.get() : nullptr; }

  void begin(const Span& span) noexcept override;
  void end(const Span& span) noexcept override;

 private:
  void check(EngineBase& engine);

  bool is_attached_ = false;
  std::vector<Check> checks_;
  TensorWatch::Choice keep_;
  std::unique_ptr<TensorWatch> watch_;
  std::unique_ptr<TensorWatch> earlier_;
  bool is_running_ = false;
  uint64_t steps_ = 0;
  int64_t training_steps_ = 0;
  bool has_stepped_ = false;
};

}  // namespace firesteel::detail

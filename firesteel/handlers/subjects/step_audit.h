#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "firesteel/engine/engine_base.h"
#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail {

/// Records which tensors a hand-written step reads and writes, so that handlers can check what it
/// trains. Watching is slow, so only some steps are watched: 32 from each power of two on, until
/// two steps have trained. After that it watches 8 from each power of two if `keep` was called, and
/// otherwise none past the eighth step.
class StepAudit final : public EngineObserver {
 public:
  /// `step` is the record of this step. `earlier` is that of the step before, or null.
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

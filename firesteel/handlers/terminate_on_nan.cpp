#include "firesteel/handlers/terminate_on_nan.h"

#include <ATen/ATen.h>

#include <cmath>

#include "firesteel/engine/access.h"
#include "firesteel/handlers/schedulers/schedule.h"
#include "firesteel/handlers/subjects/follow.h"
#include "firesteel/train/training_steps.h"

namespace firesteel {
namespace {

constexpr const char* kTerminateOnNan = "TerminateOnNan";

struct Finiteness {
  bool on_host = true;
  at::Tensor on_device;

  void add(const Value& value) {
    const detail::NestingGuard guard;
    if (value.kind() == Value::Kind::real) {
      on_host = on_host && std::isfinite(value.as<double>());
    } else if (value.kind() == Value::Kind::tensor) {
      add(value.as<at::Tensor>());
    } else if (value.kind() == Value::Kind::list) {
      for (const Value& item : value.as<Value::List>()) add(item);
    } else if (value.kind() == Value::Kind::dict) {
      for (const auto& entry : value.as<Dict>()) add(entry.second);
    }
  }

  void add(const at::Tensor& tensor) {
    if (!tensor.is_cpu()) {
      const at::Tensor finite = tensor.detach().isfinite().all();
      on_device =
          on_device.defined() ? on_device.logical_and(finite.to(on_device.device())) : finite;
    } else if (tensor.numel() == 1 && tensor.is_floating_point()) {
      on_host = on_host && std::isfinite(tensor.item<double>());
    } else {
      on_host = on_host && tensor.isfinite().all().item<bool>();
    }
  }
};

}  // namespace

struct TerminateOnNan::Streak {
  int64_t check_every;
  // The iterations since the last read; and, on the device, how many of them there have been from
  // the first bad one on.
  int64_t unread = 0;
  at::Tensor spoiled;
  std::optional<int64_t> failed;

  void observe(EngineBase& engine, const Value& output) {
    Finiteness finite;
    finite.add(output);
    if (finite.on_device.defined() || spoiled.defined()) {
      const at::Tensor bad =
          finite.on_device.defined() ? ~finite.on_device : at::zeros({}, spoiled.options());
      // The start is uploaded, so that every step records the same graph.
      const at::Tensor before = (spoiled.defined() ? spoiled : at::zeros({}, at::kLong))
                                    .to(bad.device(), /*non_blocking=*/true);
      spoiled = before + (before > 0).logical_or(bad).to(at::kLong);
      ++unread;
    }
    // Deferred, so that the read does not cut the step's graph in two.
    if (!finite.on_host || unread >= check_every) {
      engine.defer([this, finite = finite.on_host](EngineBase& self) { check(self, finite); },
                   kTerminateOnNan);
    }
  }

  void check(EngineBase& engine, bool last_is_finite) {
    const int64_t since =
        std::max<int64_t>(spoiled.defined() ? spoiled.item<int64_t>() : 0, last_is_finite ? 0 : 1);
    forget();
    if (since == 0) return;
    failed = engine.state().iteration - since + 1;
    detail::warn(kTerminateOnNan, ": the output of iteration ", *failed,
                 " holds NaN or infinity, so the run ends at iteration ", engine.state().iteration);
    detail::part_of<detail::NanReport>(engine)->is_made = true;
    engine.terminate();
  }

  void forget() {
    spoiled.reset();
    unread = 0;
  }

  Dict state_dict() const { return {{"unread", unread}, {"spoiled", spoiled}}; }

  void load_state_dict(const Dict& state) {
    const auto& saved = state.get<at::Tensor>("spoiled");
    unread = state.get<int64_t>("unread");
    spoiled = saved.defined() ? saved.cpu().clone() : saved;
  }
};

TerminateOnNan::TerminateOnNan(const TerminateOnNanOptions& options)
    : streak_(std::make_shared<Streak>(Streak{options.check_every})) {
  detail::require_at_least(kTerminateOnNan, "a check_every", options.check_every, 1);
}

// A mean over no labels is NaN, though the model is sound and its gradient is 0. All labels of such
// a batch are the one that is ignored. Should the model be spoiled too, the next batch shows it.
at::Tensor detail::loss_if_labelled(const SupervisedOutput& output) {
  const auto& [loss, y_pred, y] = output;
  if (!loss.defined() || loss.numel() != 1 || !y.defined() || y.numel() == 0 ||
      y.scalar_type() != at::kLong || y.device() != loss.device())
    return loss;
  if (loss.is_cpu() && std::isfinite(loss.item<double>())) return loss;
  const at::Tensor label = y.max();
  at::Tensor is_sound = label < 0;
  if (y_pred.defined() && y_pred.numel() > 0) {
    at::Tensor first = y_pred;
    while (first.dim() > 0) first = first.select(0, 0);
    is_sound = is_sound | first.isfinite();
  }
  return loss.masked_fill(loss.isnan() & label.eq(y.min()) & is_sound, 0);
}

void TerminateOnNan::watch(EngineBase& engine, detail::ValueReader read) const {
  const auto streak = streak_;
  detail::track_state(engine, kTerminateOnNan, streak);
  detail::part_of<detail::NanReport>(engine)->may_come = true;
  detail::on_new_run(engine, [streak] { *streak = {streak->check_every}; }, kTerminateOnNan);
  engine.on(
      events::iteration_completed,
      [streak, read = std::move(read)](EngineBase& self) { streak->observe(self, read(self)); },
      {.name = kTerminateOnNan});
  engine.on(events::epoch_completed,
            [streak](EngineBase& self) { streak->check(self, /*last_is_finite=*/true); },
            {.name = kTerminateOnNan});
}

std::optional<int64_t> TerminateOnNan::failed_iteration() const { return streak_->failed; }

}  // namespace firesteel

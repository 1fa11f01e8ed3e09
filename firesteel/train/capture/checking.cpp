#include "firesteel/train/capture/checking.h"

#include <ATen/ATen.h>

#include <cmath>

#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/device.h"

namespace firesteel::detail::capture {
namespace {

// Values that are not finite, as the scaler provokes, count only by being there.
struct Sample {
  explicit Sample(const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    values = tensor.detach().cpu().to_dense().to(at::kComplexDouble, false, /*copy=*/true);
    length = values.abs().square().sum().sqrt().item<double>();
  }

  at::Tensor values;
  double length = 0;
};

std::string difference_between(const Sample& plain, const Sample& replayed, double tolerance,
                               double floor) {
  if (plain.values.defined() != replayed.values.defined()) return "only one of them has it";
  if (!plain.values.defined()) return "";
  if (plain.values.sizes() != replayed.values.sizes())
    return concat("its shapes are ", plain.values.sizes(), " and ", replayed.values.sizes());
  if (!std::isfinite(plain.length) && !std::isfinite(replayed.length)) return "";
  const double distance = Sample(plain.values - replayed.values).length;
  if (std::isfinite(distance) && distance <= tolerance * (plain.length + floor)) return "";
  return concat("they are ", distance, " apart, at a norm of ", plain.length);
}

// One launch computes them all, where reading each would launch a program of its own.
std::vector<Sample> samples_of(std::vector<at::Tensor> tensors, at::TensorList more) {
  tensors.insert(tensors.end(), more.begin(), more.end());
  sync(tensors[0].device());
  return {tensors.begin(), tensors.end()};
}

// As a share of a tensor's norm. With `check_capture` on the CPU, both sides run the same kernels.
double tolerance_for(const StepBody& body) {
  const at::Tensor& leaf = body.watch.leaves()[0];
  const bool is_coarse =
      body.settings.amp_mode != AmpMode::off || c10::isReducedFloatingType(leaf.scalar_type());
  return leaf.is_cpu() && body.settings.check_capture ? 1e-6 : is_coarse ? 5e-2 : 2e-3;
}

}  // namespace

CheckedRun run_checked(Replay& replay, const graph::Effects& effects, const StepBody& body,
                       at::TensorList inputs) {
  const ActivityScope by_design(ActivityScope::other);
  const graph::Undo undo(effects);
  Prediction made;
  const std::vector<Sample> plain =
      samples_of(body.run(inputs, made, /*finds_leaves=*/false), effects.changed);
  undo.restore();
  std::vector<at::Tensor> outputs = replay.run(inputs, {});
  const std::vector<Sample> replayed = samples_of(outputs, effects.changed);
  if (plain.size() != replayed.size()) return {{}, "the number of tensors in y_pred"};

  const size_t first_gradient = outputs.size() - body.watch.leaves().size();
  const auto name_of_tensor = [&](const at::Tensor& tensor) {
    const std::string name = body.watch.name_of(tensor.storage());
    return name.empty() ? concat("a tensor of shape ", tensor.sizes()) : name;
  };
  const auto name_of = [&](size_t i) -> std::string {
    if (i >= outputs.size()) return name_of_tensor(effects.changed[i - outputs.size()]);
    if (i >= first_gradient)
      return "the gradient of " + name_of_tensor(body.watch.leaves()[i - first_gradient]);
    return i == 0 ? "the loss" : i + 1 == first_gradient ? "the count" : "y_pred";
  };
  // Where the two run different kernels, all of a tensor near zero may be rounding, as a loss is
  // once the model fits.
  const double least = body.settings.check_capture ? 0 : 1e-2;
  // A gradient that should be zero, as a bias's before batch norm, is the others' rounding.
  double longest = 0;
  for (size_t i = first_gradient; i < outputs.size(); ++i) {
    if (std::isfinite(plain[i].length)) longest = std::max(longest, plain[i].length);
  }
  for (size_t i = 0; i < plain.size(); ++i) {
    const bool is_gradient = i >= first_gradient && i < outputs.size();
    const std::string found = difference_between(plain[i], replayed[i], tolerance_for(body),
                                                 least + (is_gradient ? longest / 10 : 0));
    if (!found.empty()) return {{}, concat(name_of(i), ": ", found)};
  }
  return {std::move(outputs), ""};
}

}  // namespace firesteel::detail::capture

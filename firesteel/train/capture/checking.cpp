#include "firesteel/train/capture/checking.h"

#include <ATen/ATen.h>

#include <cmath>

#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/device.h"
#include "firesteel/train/capture/undo.h"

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

void expect_alike(const Sample& plain, const Sample& replayed, double tolerance, double floor,
                  const std::string& name) {
  std::string difference;
  if (plain.values.defined() != replayed.values.defined()) {
    difference = "only one of them has it";
  } else if (!plain.values.defined()) {
    return;
  } else if (plain.values.sizes() != replayed.values.sizes()) {
    difference = concat("its shapes are ", plain.values.sizes(), " and ", replayed.values.sizes());
  } else {
    if (!std::isfinite(plain.length) && !std::isfinite(replayed.length)) return;
    const double distance = Sample(plain.values - replayed.values).length;
    if (std::isfinite(distance) && distance <= tolerance * (plain.length + floor)) return;
    difference = concat("they are ", distance, " apart, at a norm of ", plain.length);
  }
  fail("check_capture", "the step and its replay differ in ", name, ": ", difference,
       ". The model or the loss depends on something that is not a tensor, such as a counter or a"
       " scheduled number; keep that in a tensor and change it in place, or set .capture = false");
}

// One launch computes them all, where reading each would launch a program of its own.
std::vector<Sample> samples_of(std::vector<at::Tensor> tensors, at::TensorList more) {
  tensors.insert(tensors.end(), more.begin(), more.end());
  sync(tensors[0].device());
  return {tensors.begin(), tensors.end()};
}

}  // namespace

std::vector<at::Tensor> run_checked(Replay& replay, at::TensorList inputs, RecordedBody body,
                                    const Check& check) {
  const ActivityScope by_design(ActivityScope::other);
  const Effects effects = replay.effects();
  Undo undo;
  for (const at::Tensor& tensor : effects.changed) undo.save(tensor);
  for (const at::Generator& generator : effects.generators) undo.save(generator);
  const std::vector<Sample> plain = samples_of(body(), effects.changed);
  undo.restore();
  std::vector<at::Tensor> outputs = replay.run(inputs);
  const std::vector<Sample> replayed = samples_of(outputs, effects.changed);
  if (plain.size() != replayed.size()) {
    fail("check_capture", "the step and its replay differ in the number of tensors in y_pred");
  }

  // A gradient that should be zero, as a bias's before batch norm, is the others' rounding.
  const size_t first_gradient = outputs.size() - check.gradients;
  double longest = 0;
  for (size_t i = first_gradient; i < outputs.size(); ++i) {
    if (std::isfinite(plain[i].length)) longest = std::max(longest, plain[i].length);
  }
  for (size_t i = 0; i < plain.size(); ++i) {
    const bool is_output = i < outputs.size();
    expect_alike(plain[i], replayed[i], check.tolerance,
                 is_output && i >= first_gradient ? longest / 10 : 0,
                 is_output ? check.name_of_output(i)
                           : check.name_of_changed(effects.changed[i - outputs.size()]));
  }
  return outputs;
}

}  // namespace firesteel::detail::capture

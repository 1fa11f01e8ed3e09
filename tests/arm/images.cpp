// Convolutions, pooling and resampling.

#include <algorithm>

#include "tests/arm/trial.h"

namespace firesteel::detail::cpu {
namespace {

Window::Axis axis_of(Trial& trial, int64_t size, int64_t stride, int64_t dilation = 1) {
  const int64_t reach = (size - 1) * dilation + 1;
  const int64_t padding = trial.between(0, size / 2);
  const int64_t in = reach + trial.between(0, 11);
  return {in, (in + 2 * padding - reach) / stride + 1, size, stride, padding, dilation};
}

Window::Axis any_axis(Trial& trial, int64_t most_dilation) {
  const int64_t size = trial.between(1, 4);
  const int64_t stride = trial.size(3);
  return axis_of(trial, size, stride, trial.size(most_dilation));
}

Images images_of(Trial& trial, int64_t count, int64_t channels, int64_t pixels) {
  float* const data = trial.floats(count * channels * pixels);
  return trial.flip() ? Images{data, channels * pixels, channels, 1}
                      : Images{data, channels * pixels, 1, pixels};
}

// Each kernel writes a tensor of its own, and reads the first ones.
void convolve_three_ways(Trial& trial, const Window& window, int64_t filters, int64_t groups) {
  const int64_t taps = window.y.size * window.x.size;
  const int64_t each = window.channels / groups * taps;
  const auto new_in = [&] {
    return images_of(trial, window.images, window.channels, window.y.in * window.x.in);
  };
  const auto new_out = [&] {
    return images_of(trial, window.images, filters, window.y.out * window.x.out);
  };
  const auto new_weight = [&] {
    const bool is_last = trial.flip();
    return Filters{trial.floats(filters * each), filters / groups * each, each, is_last ? 1 : taps,
                   is_last ? each / taps : 1};
  };
  const Convolution given{window, filters, groups, new_in(), new_out(), new_weight()};

  Convolution task = given;
  task.out = new_out();
  task.bias = trial.maybe_floats(filters);
  task.relu = trial.flip();
  trial.run(&ImageKernels::convolve, task);

  task = given;
  task.in = new_in();
  task.bias = trial.maybe_floats(window.channels);
  task.relu = trial.flip();
  trial.run(&ImageKernels::convolve_transposed, task);

  task = given;
  task.weight = new_weight();
  task.bias = trial.maybe_floats(filters);
  trial.run(&ImageKernels::find_weight_gradient, task);
}

void try_convolution(Trial& trial) {
  const int64_t groups = trial.size(3);
  const Window window{trial.size(3), groups * trial.size(24), any_axis(trial, 2),
                      any_axis(trial, 2)};
  convolve_three_ways(trial, window, groups * trial.size(24), groups);
}

// Those of 3 are large enough for Winograd's way.
template <int kSize>
void try_square_convolution(Trial& trial) {
  const Window window{trial.size(6), trial.between(8, 40), axis_of(trial, kSize, 1),
                      axis_of(trial, kSize, 1)};
  convolve_three_ways(trial, window, trial.between(1, 40), 1);
}

void try_depthwise(Trial& trial) {
  const bool is_common = trial.flip();
  const auto axis = [&] { return is_common ? axis_of(trial, 3, 1) : any_axis(trial, 2); };
  const Window window{trial.size(3), 1 + trial.size(40), axis(), axis()};
  convolve_three_ways(trial, window, window.channels, window.channels);
}

void try_max_pool(Trial& trial) {
  const bool has_planes = trial.flip();
  const bool halves = trial.flip();
  const auto axis = [&] { return halves ? axis_of(trial, 2, 2) : any_axis(trial, 1); };
  const Window window{trial.size(9), has_planes ? 1 : trial.size(40), axis(), axis()};
  const int64_t inputs = window.images * window.channels * window.y.in * window.x.in;
  const int64_t outputs = window.images * window.channels * window.y.out * window.x.out;
  const MaxPool task{window, trial.floats(inputs), trial.floats(outputs),
                     trial.array<int64_t>(outputs, 0, 0)};
  trial.run(has_planes ? &ImageKernels::max_pool_planes : &ImageKernels::max_pool, task);
  trial.run(has_planes ? &ImageKernels::max_pool_planes_backward : &ImageKernels::max_pool_backward,
            {window, trial.floats(outputs), trial.floats(inputs), task.indices,
             trial.maybe_floats(outputs)});
}

struct RandomTerms {
  explicit RandomTerms(Trial& trial) : in(trial.size(20)) {
    for (int64_t out = trial.size(20); out > 0; --out) {
      const int64_t first = trial.between(0, in - 1);
      const int64_t end = std::min(in, first + trial.between(0, 3));
      for (int64_t i = first; i < end; ++i) {
        terms.push_back({static_cast<int32_t>(i), trial.between(1, 8) / 8.F});
      }
      starts.push_back(static_cast<int32_t>(terms.size()));
    }
  }

  Resampling::Axis axis() const {
    return {in, std::ssize(starts) - 1, starts.data(), terms.data()};
  }

  int64_t in;
  std::vector<int32_t> starts{0};
  std::vector<Resampling::Term> terms;
};

void try_resampling(Trial& trial) {
  const RandomTerms y(trial);
  const RandomTerms x(trial);
  Resampling task{trial.size(3), trial.size(40), y.axis(), x.axis()};
  task.in = images_of(trial, task.images, task.channels, task.y.in * task.x.in);
  task.out = images_of(trial, task.images, task.channels, task.y.out * task.x.out);
  trial.run(&ImageKernels::resample, task);
}

}  // namespace

std::vector<TrialKind> image_trials() {
  return {{"convolution", try_convolution},
          {"pointwise", try_square_convolution<1>},
          {"three_by_three", try_square_convolution<3>},
          {"depthwise", try_depthwise},
          {"max_pool", try_max_pool},
          {"resampling", try_resampling}};
}

}  // namespace firesteel::detail::cpu

#include "firesteel/backends/cpu/fusion/norms.h"

namespace firesteel::detail::cpu {
namespace {

using namespace terms;

/// `view` ends with the channels, and gets an axis of size 1 for each later one of `in`.
View spread_over(View view, const at::Tensor& in) {
  for (int64_t i = 2; i < in.dim(); ++i) view = view.unsqueezed(view.rank());
  return view;
}

Term or_number(const at::Tensor& tensor, double otherwise) {
  return tensor.defined() ? Term(tensor) : otherwise;
}

// Every sixteenth slice along the outermost of the axes that `like` does not have.
View sample_of(const View& in, const View& like) {
  const View kept = like.expanded(in.sizes);
  std::optional<int64_t> outer;
  for (int64_t i = 0; i < in.rank(); ++i) {
    if (in.sizes[i] > 1 && kept.strides[i] == 0 && (!outer || in.strides[i] > in.strides[*outer])) {
      outer = i;
    }
  }
  if (!outer) return in;
  return in.narrowed(*outer, 0, (in.sizes[*outer] + 15) / 16, in.strides[*outer] == 1 ? 1 : 16);
}

struct MeanAndVariance {
  View mean;
  View variance;
};

// One pass finds both. Its squares are taken around the mean of a sample, so they do not cancel.
MeanAndVariance moments_of(Sketch& sketch, const at::Tensor& in, c10::IntArrayRef sizes) {
  const View guess = View::temporary(sizes);
  const View first = View::temporary(sizes);
  const View second = View::temporary(sizes);
  const View sample = sample_of(in, spread_over(guess, in));
  const auto each_of = [&](int64_t all) { return static_cast<double>(guess.numel()) / all; };
  sketch.sum(spread_over(guess, in), sample, each_of(sample.numel()));
  const View pivot = sketch.stored(where(magnitude(guess) < INFINITY, guess, 0));
  const Term offset = Term(in) - spread_over(pivot, in);
  sketch.sum(spread_over(first, in), offset, each_of(in.numel()));
  sketch.sum(spread_over(second, in), offset * offset, each_of(in.numel()));
  const Term variance = larger(Term(second) - Term(first) * first, 0);
  return {sketch.stored(Term(pivot) + first),
          sketch.stored(where(Term(second) < INFINITY, variance, second))};
}

/// Sums of the gradient, and of its product with the centered input.
struct GradientSums {
  Term centered;
  View plain;
  View weighted;
};

GradientSums gradient_sums(Sketch& sketch, const NormTensors& norm, const View& mean) {
  GradientSums sums{Term(norm.in) - spread_over(mean, norm.in), View::temporary(mean.sizes),
                    View::temporary(mean.sizes)};
  sketch.sum(spread_over(sums.plain, norm.in), norm.out_gradient);
  sketch.sum(spread_over(sums.weighted, norm.in), sums.centered * norm.out_gradient);
  return sums;
}

/// Turns views of batch and channel into those of batch, group and channel in the group.
struct Grouping {
  explicit Grouping(const NormTensors& norm)
      : batch(norm.in.size(0)), groups(norm.groups), width(norm.in.size(1) / groups) {}

  View split(const View& channels) const {
    return channels.split(channels.rank() - 1, {groups, width});
  }
  View of_groups(const at::Tensor& tensor) const {
    return View(tensor).reshaped({batch, groups, 1});
  }
  Term weight(const NormTensors& norm) const {
    return norm.weight.defined() ? Term(split(norm.weight)) : 1;
  }
  View for_each_channel(Sketch& sketch, const Term& value) const {
    View channels = View::temporary({batch, groups * width});
    sketch.assign(split(channels), value);
    return channels;
  }

  int64_t batch;
  int64_t groups;
  int64_t width;
};

}  // namespace

Sketch sketch_batch_norm(const NormTensors& norm) {
  Sketch sketch;
  const auto spread = [&](const View& view) { return spread_over(view, norm.in); };
  const auto [mean, variance] = norm.is_training
                                    ? moments_of(sketch, norm.in, {norm.in.size(1)})
                                    : MeanAndVariance{norm.running_mean, norm.running_variance};
  const Term inverse_deviation = 1 / root(Term(variance) + norm.epsilon);
  if (norm.is_training) {
    sketch.assign(norm.mean, mean);
    sketch.assign(norm.inverse_deviation, inverse_deviation);
    const auto update = [&](const at::Tensor& running, const View& seen, double factor) {
      if (!running.defined()) return;
      sketch.assign(running,
                    fused(seen, norm.momentum * factor, Term(running) * (1 - norm.momentum)));
    };
    const double count = static_cast<double>(norm.in.numel()) / norm.in.size(1);
    update(norm.running_mean, mean, 1);
    update(norm.running_variance, variance, count / (count - 1));
  }
  const View scale = sketch.stored(inverse_deviation * or_number(norm.weight, 1));
  const Term centered = Term(norm.in) - spread(norm.is_training ? norm.mean : norm.running_mean);
  sketch.assign(norm.out, norm.bias.defined() ? fused(centered, spread(scale), spread(norm.bias))
                                              : centered * spread(scale));
  return sketch;
}

Sketch sketch_batch_norm_backward(const NormTensors& norm) {
  Sketch sketch;
  const auto spread = [&](const Term& value) { return spread_over(sketch.stored(value), norm.in); };
  const auto [centered, plain, weighted] =
      gradient_sums(sketch, norm, norm.is_training ? norm.mean : norm.running_mean);
  const Term inverse = norm.is_training ? Term(norm.inverse_deviation)
                                        : 1 / root(Term(norm.running_variance) + norm.epsilon);
  if (norm.bias_gradient.defined()) sketch.assign(norm.bias_gradient, plain);
  if (norm.weight_gradient.defined()) sketch.assign(norm.weight_gradient, inverse * weighted);
  if (!norm.in_gradient.defined()) return sketch;
  const Term scale = spread(inverse * or_number(norm.weight, 1));
  Term gradient = norm.out_gradient;
  if (norm.is_training) {
    const double each = static_cast<double>(norm.in.size(1)) / norm.in.numel();
    const Term mean = spread(Term(plain) * each);
    gradient = fused(centered, spread(inverse * weighted * inverse * -each), gradient - mean);
  }
  sketch.assign(norm.in_gradient, gradient * scale);
  return sketch;
}

// The passes over the input work by channel, since a group may be narrower than a vector.
Sketch sketch_group_norm(const NormTensors& norm) {
  Sketch sketch;
  const Grouping by(norm);
  const auto spread = [&](const Term& value) {
    return spread_over(by.for_each_channel(sketch, value), norm.in);
  };
  const MeanAndVariance channels = moments_of(sketch, norm.in, norm.in.sizes().slice(0, 2));
  const View mean = by.of_groups(norm.mean);
  const View inverse_deviation = by.of_groups(norm.inverse_deviation);
  const double each = 1 / static_cast<double>(by.width);
  sketch.sum(mean, by.split(channels.mean), each);
  const Term shift = Term(by.split(channels.mean)) - mean;
  const View variance =
      sketch.summed(mean.sizes, fused(shift, shift, by.split(channels.variance)), each);
  sketch.assign(inverse_deviation, 1 / root(Term(variance) + norm.epsilon));
  const Term centered = Term(norm.in) - spread(mean);
  const Term scale = spread(by.weight(norm) * inverse_deviation);
  sketch.assign(norm.out, norm.bias.defined()
                              ? fused(centered, scale, spread_over(norm.bias, norm.in))
                              : centered * scale);
  return sketch;
}

Sketch sketch_group_norm_backward(const NormTensors& norm) {
  Sketch sketch;
  const Grouping by(norm);
  const auto spread = [&](const Term& value) {
    return spread_over(by.for_each_channel(sketch, value), norm.in);
  };
  const View inverse = by.of_groups(norm.inverse_deviation);
  const auto [centered, plain, weighted] =
      gradient_sums(sketch, norm, by.for_each_channel(sketch, by.of_groups(norm.mean)));
  if (norm.bias_gradient.defined()) sketch.sum(norm.bias_gradient, plain);
  if (norm.weight_gradient.defined()) {
    sketch.sum(by.split(norm.weight_gradient), Term(by.split(weighted)) * inverse);
  }
  if (!norm.in_gradient.defined()) return sketch;
  const double each = static_cast<double>(inverse.numel()) / norm.in.numel();
  const Term scale = by.weight(norm) * inverse;
  const View shift = sketch.summed(inverse.sizes, scale * by.split(plain), -each);
  const View slope = sketch.summed(inverse.sizes, scale * by.split(weighted), -each);
  const Term slopes = spread(Term(slope) * inverse * inverse);
  const Term shifts = spread(shift);
  sketch.assign(norm.in_gradient,
                fused(norm.out_gradient, spread(scale), fused(centered, slopes, shifts)));
  return sketch;
}

}  // namespace firesteel::detail::cpu

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

// All norms standardize over some dimensions, and then scale and shift along some.
struct Statistics {
  Lazy mean;
  Lazy inverse_deviation;

  Lazy standardize(const Lazy& x) const { return (x - mean) * inverse_deviation; }
};

Lazies mean_and_variance(const Lazy& x, IntArrayRef dims) {
  const Lazy mean = mean_over(x, dims, true);
  return {mean, mean_over(square(x - mean), dims, true)};
}

Statistics measure(const Lazy& x, IntArrayRef dims, const Scalar& eps) {
  const Lazies moments = mean_and_variance(x, dims);
  return {moments[0], rsqrt(moments[1] + eps)};
}

// A parameter in the shape that it broadcasts in. It has the input's dtype, or the wider one.
Lazy shaped(const Lazy& parameter, const Lazy& x, IntArrayRef shape) {
  if (!parameter.defined()) return {};
  require(parameter.dtype() == x.dtype() || parameter.dtype() == opmath(x.dtype()),
          "parameters of the input's dtype");
  return reshape(widen(parameter), shape);
}

Lazy affine(const Lazy& x, const Lazy& weight, const Lazy& bias) {
  const Lazy scaled = weight.defined() ? x * weight : x;
  return bias.defined() ? scaled + bias : scaled;
}

ScalarType dtype_of_first(LazyList candidates) {
  return std::ranges::find_if(candidates, &Lazy::defined)->dtype();
}

// The gradients of the input, weight and bias. No `dims` means that the statistics were given.
Lazies norm_gradients(const Lazy& grad, const Lazy& x, const Statistics& statistics,
                      const Lazy& weight, const std::optional<Shape>& dims,
                      IntArrayRef shared_dims) {
  const Lazy standard = statistics.standardize(x);
  const Lazy weight_grad = reduce_sum(grad * standard, shared_dims, true);
  const Lazy bias_grad = reduce_sum(grad, shared_dims, true);
  Lazy inner;
  if (dims && IntArrayRef(*dims) == shared_dims) {
    // The weight is constant over `dims`, so the two sums serve again.
    const int64_t count = count_over(x, shared_dims);
    inner = affine(grad - bias_grad / count - standard * (weight_grad / count), weight, {});
  } else {
    inner = affine(grad, weight, {});
    if (dims) {
      inner = inner - mean_over(inner, *dims, true) -
              standard * mean_over(inner * standard, *dims, true);
    }
  }
  return {inner * statistics.inverse_deviation, weight_grad, bias_grad};
}

Lazies as_wanted(Lazies grads, OutputMask wanted, const Lazy& x, const LazyType& parameter) {
  for (size_t i = 0; i < grads.size(); ++i) {
    const LazyType& type = i == 0 ? x.type() : parameter;
    grads[i] = wanted[i] ? reshape(grads[i], type.shape).to(type.dtype) : Lazy();
  }
  return grads;
}

struct Channels {
  explicit Channels(const Lazy& x) : others(dim_range(1, x.rank())), shape(x.rank(), 1) {
    require(x.rank() >= 2 && x.numel() > 0, "a batch with channels");
    others[0] = 0;
    shape[1] = x.size(1);
  }

  Shape others;
  Shape shape;
};

// Returns the batch's mean and variance.
Lazies update_running(const Lazy& x, const Mutable& mean, const Mutable& variance,
                      const Scalar& momentum) {
  const Channels channels(x);
  Lazies batch = mean_and_variance(widen(x), channels.others);
  const auto count = static_cast<double>(count_over(x, channels.others));
  const auto move = [&](const Mutable& running, const Lazy& target) {
    if (!running.defined()) return;
    running.set(shaped(running.get(), x, channels.shape) * Scalar(1 - momentum.toDouble()) +
                target * momentum);
  };
  move(mean, batch[0]);
  move(variance, batch[1] * (count / (count - 1)));
  return batch;
}

Lazies batch_norm(Arg x, Arg weight, Arg bias, const Mutable& mean, const Mutable& variance,
                  bool training, Number momentum, Number eps) {
  const Shape shape = Channels(x).shape;
  require(training || (mean.defined() && variance.defined()), "running statistics, to evaluate");
  const Lazies moments =
      training ? update_running(x, mean, variance, momentum)
               : Lazies{shaped(mean.get(), x, shape), shaped(variance.get(), x, shape)};
  const Statistics statistics{moments[0], rsqrt(moments[1] + eps)};
  const ScalarType dtype = dtype_of_first({weight, bias, mean.get(), x});
  const auto saved = [&](const Lazy& value) {
    return training ? flatten(value).to(dtype) : zeros({0}, dtype);
  };
  return {affine(statistics.standardize(widen(x)), shaped(weight, x, shape), shaped(bias, x, shape))
              .to(x.dtype()),
          saved(statistics.mean), saved(statistics.inverse_deviation)};
}

Lazies batch_norm_backward(Arg grad, Arg x, Arg weight, Arg running_mean, Arg running_variance,
                           Arg mean, Arg inverse_deviation, bool training, Number eps,
                           OutputMask wanted) {
  const auto [others, shape] = Channels(x);
  require(training ? mean.defined() && inverse_deviation.defined()
                   : running_mean.defined() && running_variance.defined(),
          "statistics");
  const Statistics statistics =
      training ? Statistics{shaped(mean, x, shape), shaped(inverse_deviation, x, shape)}
               : Statistics{shaped(running_mean, x, shape),
                            rsqrt(shaped(running_variance, x, shape) + eps)};
  return as_wanted(norm_gradients(widen(grad), widen(x), statistics, shaped(weight, x, shape),
                                  training ? std::optional(others) : std::nullopt, others),
                   wanted, x, {dtype_of_first({weight, x}), {x.size(1)}});
}

Shape last_dims(const Lazy& x, IntArrayRef shape) {
  const int64_t first = x.rank() - std::ssize(shape);
  require(!shape.empty() && first >= 0 && x.shape().slice(first) == shape &&
              c10::multiply_integers(shape) > 0,
          "an input that ends in the normalized shape");
  return dim_range(first, x.rank());
}

Lazies layer_norm(Arg x, IntList shape, Arg weight, Arg bias, Number eps) {
  for (const Lazy& parameter : {weight, bias}) {
    require(!parameter.defined() || parameter.shape() == shape,
            "parameters of the normalized shape");
  }
  const Statistics statistics = measure(widen(x), last_dims(x, shape), eps);
  const ScalarType dtype = dtype_of_first({weight, bias, x});
  return {affine(statistics.standardize(widen(x)), shaped(weight, x, shape), shaped(bias, x, shape))
              .to(x.dtype()),
          statistics.mean.to(dtype), statistics.inverse_deviation.to(dtype)};
}

Lazies layer_norm_backward(Arg grad, Arg x, IntList shape, Arg mean, Arg inverse_deviation,
                           Arg weight, Arg bias, OutputMask wanted) {
  const Shape dims = last_dims(x, shape);
  return as_wanted(norm_gradients(widen(grad), widen(x), {widen(mean), widen(inverse_deviation)},
                                  shaped(weight, x, shape), dims, dim_range(0, dims[0])),
                   wanted, x, {dtype_of_first({weight, bias, x}), Shape(shape)});
}

Shape group_shape(int64_t batch, int64_t channels, int64_t pixels, int64_t groups) {
  require(groups > 0 && channels % groups == 0 && channels * pixels > 0,
          "channels that the groups divide");
  return {batch, groups, channels / groups, pixels};
}

Lazies group_norm(Arg x, Arg weight, Arg bias, int64_t batch, int64_t channels, int64_t pixels,
                  int64_t groups, Number eps) {
  const Lazy grouped = reshape(widen(x), group_shape(batch, channels, pixels, groups));
  const Shape shape = group_shape(1, channels, 1, groups);
  const Statistics statistics = measure(grouped, {2, 3}, eps);
  const Lazy y =
      affine(statistics.standardize(grouped), shaped(weight, x, shape), shaped(bias, x, shape));
  const ScalarType dtype = dtype_of_first({weight, bias, x});
  return {reshape(y, x.shape()).to(x.dtype()), reshape(statistics.mean, {batch, groups}).to(dtype),
          reshape(statistics.inverse_deviation, {batch, groups}).to(dtype)};
}

Lazies group_norm_backward(Arg grad, Arg x, Arg mean, Arg inverse_deviation, Arg weight,
                           int64_t batch, int64_t channels, int64_t pixels, int64_t groups,
                           OutputMask wanted) {
  const Shape grouped = group_shape(batch, channels, pixels, groups);
  const Shape each{batch, groups, 1, 1};
  return as_wanted(
      norm_gradients(reshape(widen(grad), grouped), reshape(widen(x), grouped),
                     {shaped(mean, x, each), shaped(inverse_deviation, x, each)},
                     shaped(weight, x, group_shape(1, channels, 1, groups)), Shape{2, 3}, {0, 3}),
      wanted, x, {dtype_of_first({weight, mean}), {channels}});
}

}  // namespace

void lower_normalization(Lowerings& ops) {
  ops.add({"native_batch_norm", "_native_batch_norm_legit"}, batch_norm);
  ops.add("_native_batch_norm_legit.no_stats",
          [](Arg x, Arg weight, Arg bias, bool training, Number momentum, Number eps) {
            return batch_norm(x, weight, bias, Mutable({}), Mutable({}), training, momentum, eps);
          });
  ops.add("_batch_norm_with_update", [](Arg x, Arg weight, Arg bias, const Mutable& mean,
                                        const Mutable& variance, Number momentum, Number eps) {
    Lazies results = batch_norm(x, weight, bias, mean, variance, true, momentum, eps);
    results.push_back(zeros({0}, c10::kByte));
    return results;
  });
  ops.add("batch_norm_update_stats",
          [](Arg x, const Mutable& mean, const Mutable& variance, Number momentum) {
            const Lazies batch = update_running(x, mean, variance, momentum);
            return Lazies{flatten(batch[0]).to(x.dtype()), flatten(batch[1]).to(x.dtype())};
          });
  ops.add("native_batch_norm_backward", batch_norm_backward);
  ops.add("batch_norm_backward",
          [](Arg grad, Arg x, Arg weight, Arg running_mean, Arg running_variance, Arg mean,
             Arg inverse_deviation, bool training, Number eps, OutputMask wanted, Unused) {
            return batch_norm_backward(grad, x, weight, running_mean, running_variance, mean,
                                       inverse_deviation, training, eps, wanted);
          });
  ops.add("native_layer_norm", layer_norm);
  ops.add("native_layer_norm_backward", layer_norm_backward);
  ops.add("native_group_norm", group_norm);
  ops.add("native_group_norm_backward", group_norm_backward);
  ops.add("_weight_norm_interface", [](Arg direction, Arg length, int64_t dim) {
    require(direction.rank() > 0, "a dimension");
    const Lazy norm = vector_norm(widen(direction), 2, all_dims_but(direction, dim), true);
    return Lazies{
        (widen(direction) * (shaped(length, direction, norm.shape()) / norm)).to(direction.dtype()),
        reshape(norm, length.shape())};
  });
  ops.add("_weight_norm_interface_backward", [](Arg grad, Arg direction, Arg length, Arg saved_norm,
                                                int64_t dim) {
    const Lazy overlap =
        reduce_sum(widen(grad) * widen(direction), all_dims_but(direction, dim), true);
    const Lazy norm = shaped(saved_norm, direction, overlap.shape());
    const Lazy across = widen(grad) - widen(direction) * overlap / (norm * norm);
    return Lazies{(across * shaped(length, direction, norm.shape()) / norm).to(direction.dtype()),
                  reshape(overlap / norm, length.shape()).to(length.dtype())};
  });
}

}  // namespace firesteel::detail::xla

#pragma once

#include <torch/torch.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace specimens {

namespace nn = torch::nn;
namespace F = torch::nn::functional;
using torch::Tensor;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

// In a shape, these stand for the dynamic sizes: the batch, a length and a width.
constexpr int64_t B = -1;
constexpr int64_t L = -2;
constexpr int64_t W = -3;

struct Input {
  Shape shape;
  std::function<Tensor(const Shape&)> make = [](const Shape& sizes) { return torch::randn(sizes); };
};

inline Input reals(Shape shape) { return {std::move(shape)}; }
inline Input fractions(Shape shape) {
  return {std::move(shape), [](const Shape& sizes) { return torch::rand(sizes) * 0.9 + 0.05; }};
}
inline Input signs(Shape shape) {
  return {std::move(shape), [](const Shape& sizes) { return torch::randn(sizes).sign(); }};
}
inline Input integers(Shape shape, int64_t end, int64_t start = 0) {
  return {std::move(shape), [=](const Shape& sizes) { return torch::randint(start, end, sizes); }};
}
/// True for padding, of which the first of a row is none.
inline Input padding(Shape shape) {
  return {std::move(shape), [](const Shape& sizes) {
            return (torch::rand(sizes) < 0.4) & (torch::arange(sizes.back()) > 0);
          }};
}

/// A model, and how to call it.
struct Specimen {
  std::shared_ptr<nn::Module> module;
  std::function<Tensors(const Tensors&)> forward;
  std::vector<Input> inputs;
  /// The smallest L and W that it takes.
  int64_t least = 1;
  /// Of L and W.
  std::optional<int64_t> most;
};

using Catalog = std::map<std::string, std::function<Specimen()>>;

/// `call` takes the module and the inputs.
template <class Holder, class Call>
Specimen calling(Holder module, std::vector<Input> inputs, const Call& call, int64_t least = 1) {
  return {module.ptr(), [=](const Tensors& x) mutable { return Tensors{call(module, x)}; },
          std::move(inputs), least};
}

/// A module of one input and one output.
template <class Holder>
Specimen plain(Holder module, Input input, int64_t least = 1) {
  return {module.ptr(),
          [=](const Tensors& x) mutable { return Tensors{module->forward(x[0])}; },
          {std::move(input)},
          least};
}

template <class Holder>
Specimen of_two(Holder module, Input first, Input second) {
  return {module.ptr(),
          [=](const Tensors& x) mutable { return Tensors{module->forward(x[0], x[1])}; },
          {std::move(first), std::move(second)}};
}

template <class Holder>
Specimen of_three(Holder module, Input first, Input second, Input third) {
  return {module.ptr(),
          [=](const Tensors& x) mutable { return Tensors{module->forward(x[0], x[1], x[2])}; },
          {std::move(first), std::move(second), std::move(third)}};
}

/// Holds the layers that a lambda calls.
struct Parts {
  template <class Holder>
  Holder add(Holder layer) const {
    module->register_module(std::to_string(module->children().size()), layer.ptr());
    return layer;
  }

  Tensor parameter(const Tensor& value) const {
    return module->register_parameter(c10::str("p", module->parameters(false).size()), value);
  }

  std::shared_ptr<nn::Module> module = std::make_shared<nn::Module>();
};

}  // namespace specimens

/// Adds the expression of a Specimen to `catalog`, to be evaluated when it is asked for.
#define SPECIMEN(name, ...) catalog[name] = []() -> Specimen { return __VA_ARGS__; }

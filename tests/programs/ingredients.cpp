#include "tests/programs/ingredients.h"

#include <ATen/CPUGeneratorImpl.h>

namespace firesteel::testing {
namespace {

namespace nn = torch::nn;

constexpr int64_t kFeatures = 4;
constexpr int64_t kWidth = 6;
constexpr int64_t kClasses = 3;

int64_t outputs_of(const Program& program) { return program.task == Task::column ? 1 : kClasses; }

at::ScalarType wide_type(const Program& program) {
  return program.precision == Precision::float64 ? at::kDouble : at::kFloat;
}

Samples draw_samples(const Program& program, int64_t count, uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const at::Tensor x = at::randn({count, kFeatures}, generator).to(wide_type(program));
  const at::Tensor scores = x.slice(1, 0, kClasses) + x.slice(1, kClasses) / 2;
  if (program.task == Task::column) return {x, scores.select(1, 0).clone()};
  if (!program.has_classes()) return {x, scores};
  const at::Tensor is_padding = at::rand({count}, generator) < (program.has_padding() ? 0.35 : 0);
  return {x, scores.argmax(1).masked_fill(is_padding, -100)};
}

}  // namespace

Network::Network(const Program& program, uint64_t seed, c10::Device device) {
  torch::manual_seed(seed);
  // Before batch norm, a bias has a gradient of nothing but rounding.
  first = register_module(
      "first", nn::Linear(nn::LinearOptions(kFeatures, kWidth).bias(!program.has_batch_norm)));
  if (program.has_batch_norm)
    norm = register_module("norm", nn::BatchNorm1d(nn::BatchNormOptions(kWidth).eps(0.05)));
  middle = register_module("middle", nn::Linear(kWidth, kWidth));
  if (program.has_dropout) dropout = register_module("dropout", nn::Dropout(0.25));
  again = register_module("again", program.is_tied ? middle : nn::Linear(kWidth, kWidth));
  head = register_module("head", nn::Linear(kWidth, outputs_of(program)));
  const at::ScalarType type =
      program.precision == Precision::bf16_weights ? at::kBFloat16 : wide_type(program);
  for (const auto& tensors : {parameters(), buffers()}) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.is_floating_point()) tensor.set_data(tensor.detach().to(type));
    }
  }
  to(device);
  if (program.overflows_at > 0) gate = at::zeros({}, device);
  for (at::Tensor& parameter : first->parameters())
    parameter.requires_grad_(!program.has_frozen_layer);
}

at::Tensor Network::forward(const at::Tensor& x) {
  const Segment segment = [this](const at::Tensor& input) {
    at::Tensor hidden = first(input.to(first->weight.dtype()));
    if (norm) hidden = norm(hidden);
    hidden = middle(hidden.tanh()).tanh();
    return dropout ? dropout(hidden) : hidden;
  };
  const at::Tensor hidden = run_segment ? run_segment(segment, x) : segment(x);
  const at::Tensor output = head(again(hidden).tanh() + hidden).to(x.dtype());
  return gate.defined() ? output + (output - output.detach()) * gate : output;
}

std::vector<at::Tensor> Network::parameters_for(const Program& program, size_t learner) const {
  std::vector<at::Tensor> chosen;
  for (const auto& item : named_parameters()) {
    if (item.key().starts_with("first") && program.thaws_in_epoch > 0) continue;
    const size_t owner = item.key().starts_with("head") ? program.learners.size() - 1 : 0;
    if (owner == learner) chosen.push_back(item.value());
  }
  return chosen;
}

nn::Linear make_probe(uint64_t seed, c10::Device device) {
  torch::manual_seed(seed);
  nn::Linear probe(kFeatures, kClasses);
  probe->to(device, at::kDouble);
  return probe;
}

Samples Samples::for_training(const Program& program, int64_t number) {
  return draw_samples(program, program.samples, program.seed * 16 + number + 1);
}

Samples Samples::for_validation(const Program& program) {
  return draw_samples(program, 7, program.seed * 16);
}

Samples Samples::for_probe() { return draw_samples({.precision = Precision::float64}, 6, 0); }

at::Tensor class_weights(const Program& program) {
  if (program.task != Task::padded_and_weighted) return {};
  return torch::tensor({0.5, 1.0, 2.0}, wide_type(program));
}

void add_thawed_group(torch::optim::Optimizer& optimizer, const std::vector<at::Tensor>& group) {
  auto options = optimizer.param_groups().front().options().clone();
  options->set_lr(kThawedRate);
  optimizer.add_param_group({group, std::move(options)});
}

}  // namespace firesteel::testing

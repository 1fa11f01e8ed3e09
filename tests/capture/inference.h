#pragma once

#include <torch/torch.h>

#include <atomic>

#include "firesteel/exporter/export_model.h"
#include "tests/support/stand_in_gpu.h"

namespace firesteel::testing {

/// Linear, batch norm, dropout, tanh, linear. Its mode changes its results.
struct Policy : torch::nn::Module {
  at::Tensor forward(const at::Tensor& x) {
    ++calls;
    return last(dropout(norm(first(x))).tanh());
  }

  /// What evaluation mode gives, by a formula in float64.
  at::Tensor expected(const at::Tensor& x) const {
    const auto wide = [](const at::Tensor& it) { return it.detach().cpu().to(at::kDouble); };
    const at::Tensor inner = wide(x).mm(wide(first->weight).t()) + wide(first->bias);
    const at::Tensor normed = (inner - wide(norm->running_mean)) /
                                  (wide(norm->running_var) + 1e-5).sqrt() * wide(norm->weight) +
                              wide(norm->bias);
    return (normed.tanh().mm(wide(last->weight).t()) + wide(last->bias)).to(at::kFloat);
  }

  torch::nn::Linear first = register_module("first", torch::nn::Linear(6, 8));
  torch::nn::BatchNorm1d norm = register_module("norm", torch::nn::BatchNorm1d(8));
  torch::nn::Dropout dropout = register_module("dropout", torch::nn::Dropout(0.5));
  torch::nn::Linear last = register_module("last", torch::nn::Linear(8, 3));
  std::atomic<int> calls = 0;
};

/// It is in evaluation mode.
inline std::shared_ptr<Policy> make_policy(uint64_t seed = 0) {
  torch::manual_seed(seed);
  auto policy = std::make_shared<Policy>();
  policy->norm->running_mean.normal_();
  policy->norm->running_var.uniform_(0.5, 2);
  policy->to(device());
  policy->eval();
  return policy;
}

inline ExportedModule exported_twin(const std::shared_ptr<Policy>& policy) {
  const TemporaryFolder folder;
  export_model(folder / "policy.pt2", policy, {torch::randn({4, 6}).to(device())});
  ExportedModule model = load_exported(folder / "policy.pt2");
  model->to(device());
  return model;
}

/// How often the model is called for so many recordings. A CUDA graph needs a call to warm up.
inline int calls_to_record(int recordings) { return (replays_cuda_graphs() ? 2 : 1) * recordings; }

inline std::string warnings_of(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  const std::string error = error_of(action);
  std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(error, "(nothing was thrown)");
  return warnings;
}

}  // namespace firesteel::testing

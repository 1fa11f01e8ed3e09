#pragma once

// Every rank of a launched job runs each test of this suite, at the same time.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include "tests/checkpoint/helpers.h"

namespace dist = firesteel::distributed;

namespace firesteel::testing {

using Batches = std::vector<torch::data::Example<>>;

inline int rank() { return dist::get_rank(); }
inline int ranks() { return dist::get_world_size(); }

inline at::Tensor column(const std::vector<float>& values) {
  return torch::tensor(values).reshape({std::ssize(values), 1}).to(device());
}

/// A batch for each list of samples.
inline Batches batches_of(const std::vector<std::vector<float>>& lists) {
  Batches batches;
  for (const auto& list : lists) batches.emplace_back(column(list), column(list));
  return batches;
}

/// The same on every rank.
struct Regression {
  explicit Regression(int64_t samples) {
    torch::manual_seed(samples);
    x = torch::randn({samples, 6}).to(device());
    y = torch::randn({samples, 3}).to(device());
  }

  at::Tensor x, y;
};

/// From a width of 512, its gradients fill more than one bucket.
inline torch::nn::Sequential perceptron(int64_t seed, int64_t width = 8) {
  namespace nn = torch::nn;
  torch::manual_seed(seed);
  nn::Sequential model(nn::Linear(6, width), nn::Tanh(), nn::Linear(width, width), nn::Tanh(),
                       nn::Linear(width, 3));
  model->to(device());
  return model;
}

inline bool is_same_on_all_ranks(const at::Tensor& tensor) {
  return std::ranges::all_of(dist::all_gather_tensors_with_shapes(tensor.cpu()),
                             [&](const at::Tensor& other) { return other.equal(tensor.cpu()); });
}

/// Rank 0's temporary folder.
class SharedFolder {
 public:
  SharedFolder() : path_(dist::broadcast(Value(own_.path().string())).as<std::string>()) {}
  ~SharedFolder() {
    error_of([] { dist::barrier(); });
  }
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  TemporaryFolder own_;
  std::filesystem::path path_;
};

}  // namespace firesteel::testing

// Recurrent layers on CUDA. With no GPU, the CPU's operators are given CUDA's kernel.

#include "firesteel/backends/cuda/recurrent.h"

#include <torch/library.h>

#include "firesteel/checkpoint/random_state.h"
#include "firesteel/train/activation_checkpoint.h"
#include "tests/capture/training.h"

namespace firesteel::testing {
namespace {

namespace nn = torch::nn;
namespace rnn = torch::nn::utils::rnn;

/// For as long as the result lives.
torch::Library use_cudas_kernel_on_the_cpu() {
  torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::AutogradCPU, __FILE__,
                         __LINE__);
  for (const std::string name : {"lstm", "gru", "rnn_tanh", "rnn_relu"}) {
    for (const char* const form : {".input", ".data"}) {
      library.impl((name + form).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<detail::cuda::run_recurrent_layers>());
    }
  }
  return library;
}

at::Tensor flat(const at::Tensor& tensor) { return tensor.flatten(); }
at::Tensor flat(const rnn::PackedSequence& packed) { return flat(packed.data()); }
template <class A, class B>
at::Tensor flat(const std::tuple<A, B>& two) {
  return at::cat({flat(std::get<0>(two)), flat(std::get<1>(two))});
}

template <class Module>
void expect_like_libtorch(Module module) {
  const at::Tensor x = torch::randn({4, 4, 3});
  const auto results = [&] {
    torch::manual_seed(1);
    const auto packed = rnn::pack_padded_sequence(x, torch::tensor({4, 3, 3, 1}));
    const at::Tensor y =
        at::cat({flat(module(x)), flat(module->forward_with_packed_input(packed))});
    std::vector<at::Tensor> all = torch::autograd::grad({y.sin().sum()}, module->parameters());
    return all.push_back(y), all;
  };
  for (const bool trains : {true, false}) {
    module->train(trains);
    const std::vector<at::Tensor> expected = results();
    const torch::Library library = use_cudas_kernel_on_the_cpu();
    const std::vector<at::Tensor> actual = results();
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(close(actual[i], expected[i], 1e-4, 1e-5)) << module->name() << ' ' << i;
  }
}

TEST(Recurrent, LayerByLayerIsLibTorchsStack) {
  // oneDNN's LSTM has a dropout of its own.
  const bool had_onednn = at::globalContext().userEnabledMkldnn();
  at::globalContext().setUserEnabledMkldnn(false);
  for (const bool varied : {false, true}) {
    const auto with = [&](auto options) {
      return options.num_layers(3).dropout(0.4).bidirectional(varied).batch_first(varied).bias(
          !varied);
    };
    expect_like_libtorch(nn::LSTM(with(nn::LSTMOptions(3, 5).proj_size(varied ? 2 : 0))));
    expect_like_libtorch(nn::GRU(with(nn::GRUOptions(3, 5))));
    expect_like_libtorch(nn::RNN(with(nn::RNNOptions(3, 5))));
    expect_like_libtorch(nn::RNN(with(nn::RNNOptions(3, 5).nonlinearity(torch::kReLU))));
  }
  at::globalContext().setUserEnabledMkldnn(had_onednn);
}

TEST(Recurrent, AStackWithNoBiasesTrainsTheFunctionThatItEvaluates) {
  const torch::Library library = use_cudas_kernel_on_the_cpu();
  nn::LSTM lstm(nn::LSTMOptions(8, 8).num_layers(3).bias(false).dropout(1e-9));
  lstm->to(device());
  lstm->flatten_parameters();
  const at::Tensor x = torch::randn({5, 2, 8}).to(device());
  const at::Tensor trained = flat(lstm(x));
  lstm->eval();
  EXPECT_TRUE(close(trained, flat(lstm(x)), 1e-3, 1e-4));
}

class DroppingStack : public ::testing::Test {
 protected:
  DroppingStack() { gru->to(device()); }

  at::Tensor forward(const at::Tensor& input) { return std::get<0>(gru(input)); }

  torch::Library library = use_cudas_kernel_on_the_cpu();
  nn::GRU gru{nn::GRUOptions(4, 4).num_layers(2).dropout(0.5)};
  at::Tensor x = torch::randn({5, 2, 4}).to(device());
};

TEST_F(DroppingStack, GoesOnFromTheSavedRandomState) {
  const at::Tensor first = forward(x);
  const Dict saved = random_state_dict();
  const at::Tensor second = forward(x);
  load_random_state_dict(saved);
  EXPECT_TRUE(close(forward(x), second, 0, 0));
  EXPECT_FALSE(close(first, second));
}

TEST_F(DroppingStack, GoesOnFromTheSavedRandomStateInInferenceMode) {
  const c10::InferenceMode inference;
  forward(x);
  const Dict saved = random_state_dict();
  const at::Tensor second = forward(x);
  load_random_state_dict(saved);
  EXPECT_TRUE(close(forward(x), second, 0, 0));
}

TEST_F(DroppingStack, HasItsGradientsUnderActivationCheckpointing) {
  const auto gradients = [&](bool checkpoints) {
    torch::manual_seed(2);
    forward(x);
    const auto segment = [&](const at::Tensor& input) { return forward(input); };
    const at::Tensor y = checkpoints ? checkpoint_activations(segment, x) : segment(x);
    return torch::autograd::grad({y.square().sum()}, gru->parameters());
  };
  const std::vector<at::Tensor> expected = gradients(false);
  const std::vector<at::Tensor> actual = gradients(true);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(close(actual[i], expected[i], 1e-4, 1e-5));
}

TEST_F(DroppingStack, IsReplayedWithNewMasks) {
  for (const AmpMode mode : {AmpMode::off, AmpMode::fp16}) {
    const auto training = captured_like_plain(
        {.options = {.amp_mode = mode, .scaler = false},
         .middle = [&](const at::Tensor& y) { return forward(y.view({5, 2, 4})).reshape({5, 8}); },
         .tolerance = mode == AmpMode::off ? 2e-3 : 5e-2});
    EXPECT_LE(training->model->calls, calls_of(2));
    EXPECT_THAT(training->warnings, ::testing::Not(::testing::ContainsRegex("capture:|flatten")));
  }
}

// As cuDNN's layers do with their weights, and under autocast with a new buffer.
TEST(Recurrent, AStepMaySeeAStorageThroughANewTensor) {
  const auto over = [](const at::Tensor& x) {
    return at::empty({0}, x.options()).set_(x.storage());
  };
  Training* training = nullptr;
  expect_replayed({.middle =
                       [&](const at::Tensor& x) {
                         const at::Tensor buffer = at::zeros({8}, x.options());
                         over(buffer).copy_(over(training->model->last->weight).narrow(0, 3, 8));
                         return x + buffer;
                       },
                   .set_up = [&](Training& t) { training = &t; }});
}

TEST(Recurrent, AStepThatMovesATensorOfItsOwnRunsUncaptured) {
  at::Tensor kept;
  const auto training = captured_like_plain(
      {.middle =
           [&](const at::Tensor& x) {
             return x + kept.clone().mean() + kept.set_(x.detach().clone().storage()).mean();
           },
       .set_up = [&](Training&) { kept = torch::ones({1}, device()); }});
  EXPECT_THAT(training->warnings, ::testing::HasSubstr("to another storage"));
}

}  // namespace
}  // namespace firesteel::testing

// Programs whose types do not fit. misfits.sh compiles this, and wants one error for each comment
// that starts with "Says", which has those words.

#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/loss.h>

#include "firesteel/train/evaluator.h"
#include "firesteel/train/trainer.h"

namespace fs = firesteel;
namespace nn = torch::nn;
using torch::Tensor;

struct PairImpl : nn::Module {
  Tensor forward(const Tensor& a, const Tensor& b) { return a + b; }
};
TORCH_MODULE(Pair);

void misfits(torch::optim::Optimizer& optimizer, nn::Linear linear, nn::Bilinear bilinear,
             nn::Sequential layers, Pair pair, std::vector<torch::data::Example<>>& data) {
  // Says: the model must take the batch's inputs
  auto trainer = fs::create_supervised_trainer(pair, optimizer, nn::MSELoss());
  trainer.on(fs::events::epoch_completed, [&] { return trainer.state().output.loss; });
  trainer.run(data);

  // Says: the model must take the batch's inputs
  fs::create_supervised_evaluator(bilinear).run(data);

  // Says: the model must take the batch's inputs
  fs::create_supervised_trainer<fs::Dict>(layers, optimizer, nn::MSELoss());

  // Says: the loss must take (y_pred, y)
  fs::create_supervised_trainer(layers, optimizer, nn::TripletMarginLoss());

  // Says: the loss must take (y_pred, y)
  fs::create_supervised_trainer(linear, optimizer,
                                [](const Tensor&, const Tensor&) { return 1.0; });

  // Says: a batch must be
  fs::create_supervised_evaluator<std::tuple<Tensor, Tensor, Tensor>>(linear);

  // Says: model_fn must take
  fs::create_supervised_evaluator(linear, {}, fs::EvaluatorOptions{.model_fn = [] { return 1; }});

  // Says: with fs::ModelLoss
  fs::create_supervised_trainer([](const Tensor& x) { return std::pair(x, x); }, optimizer,
                                fs::ModelLoss());
}

// A deep, narrow model whose memory is nearly all activations, for `firesteel plan`.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

namespace fs = firesteel;
namespace nn = torch::nn;

int main(int argc, char** argv) {
  const bool checkpointed = argc > 1 && std::string_view(argv[1]) == "--checkpointed";
  std::vector<nn::Sequential> segments(8);
  nn::Sequential all;
  for (nn::Sequential& segment : segments) {
    for (int layer = 0; layer < 8; ++layer)
      segment->extend(*nn::Sequential(nn::Linear(128, 128), nn::Tanh()));
    all->extend(*segment);
  }
  all->to(fs::device("xla"));
  const auto model = [&](at::Tensor x) {
    for (nn::Sequential& segment : segments)
      x = checkpointed ? fs::checkpoint_activations(segment, x) : segment->forward(x);
    return x;
  };
  auto trainer =
      fs::create_supervised_trainer(model, fs::SGD(all->parameters(), 0.1), nn::MSELoss());
  const torch::data::Example<> batch(torch::randn({16384, 128}), torch::randn({16384, 128}));
  trainer.run(std::vector(3, batch));
}

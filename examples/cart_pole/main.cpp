// Deep Q-learning on cart-pole. Actor threads play without end, with snapshots of the weights, and
// fill a replay buffer. The learner samples it, on any device. A judge on another thread stops the
// learner once a snapshot has solved the task.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <thread>

#include "examples/cart_pole/cart_pole.h"
#include "examples/cart_pole/network.h"
#include "examples/support/program.h"

namespace fs = firesteel;
namespace nn = torch::nn;
using torch::Tensor;

namespace {

constexpr double kDiscount = 0.98;
constexpr double kExploration = 0.2;
constexpr double kSolved = 475;  // The mean length of 100 episodes.

struct Flags {
  int64_t actors = 2;
  int64_t max_steps = 200'000;
};

/// A network on the CPU, which one thread calls for the values of both actions.
struct Policy {
  Policy() { network->eval(); }

  nn::Sequential network = make_network();
  fs::Predictor<nn::Sequential> values{network, {.capture = true, .threads = 1}};
};

std::vector<CartPole> new_carts(int64_t count, fs::Random& random) {
  std::vector<CartPole> carts;
  while (std::ssize(carts) < count) carts.emplace_back(random);
  return carts;
}

Tensor observe(const std::vector<CartPole>& carts) {
  std::vector<float> values;
  for (const CartPole& cart : carts)
    values.insert(values.end(), cart.state().begin(), cart.state().end());
  return torch::tensor(values).view({-1, 4});
}

// Moves each of its carts once, and adds rows of (state, action, next state, alive) to the buffer.
class Actor {
 public:
  Actor(fs::Random random, fs::ReplayBuffer& replay)
      : random_(random), carts_(new_carts(16, random_)), replay_(replay) {}

  void operator()(const Policy& policy) {
    const Tensor states = observe(carts_);
    const Tensor actions = policy.values(states).argmax(1);
    std::vector<float> alive;
    for (auto* action = actions.data_ptr<int64_t>(); CartPole& cart : carts_) {
      if (random_.chance(kExploration)) *action = random_.below(2);
      cart.push(*action++ == 1);
      alive.push_back(cart.failed() ? 0 : 1);
    }
    replay_.add_batch({states, actions, observe(carts_), torch::tensor(alive)});
    for (CartPole& cart : carts_) {
      if (cart.over()) cart = CartPole(random_);
    }
  }

 private:
  fs::Random random_;
  std::vector<CartPole> carts_;
  fs::ReplayBuffer& replay_;
};

double mean_episode_length(const Policy& policy, int64_t episodes, fs::Random& random) {
  double total = 0;
  for (auto carts = new_carts(episodes, random); !carts.empty();) {
    const Tensor actions = policy.values(observe(carts)).argmax(1);
    for (const int64_t* action = actions.data_ptr<int64_t>(); CartPole& cart : carts)
      cart.push(*action++ == 1);
    total += std::ssize(carts);
    std::erase_if(carts, [](const CartPole& cart) { return cart.over(); });
  }
  return total / episodes;
}

fs::Dict learn(const Flags& flags, const Setup& setup) {
  nn::Sequential network = make_network();
  network->to(setup.device);
  const fs::EMAHandler target(network, {.momentum = 0.02});
  // Each step survived earns 1 - discount, so that values lie between 0 and 1.
  const auto td_loss = [&](const Tensor& values, const Tensor& action, const Tensor& next,
                           const Tensor& alive) {
    const Tensor future = target.ema_model()->forward(next).amax(1);
    return torch::mse_loss(values.gather(1, action.unsqueeze(1)).squeeze(1),
                           alive * (1 - kDiscount + kDiscount * future));
  };
  using Batch = std::pair<Tensor, std::tuple<Tensor, Tensor, Tensor>>;
  auto learner =
      fs::create_supervised_trainer<Batch>(network, fs::Adam(network->parameters(), 1e-3), td_loss);
  target.attach(learner);
  const fs::WeightSnapshots snapshots(network);
  snapshots.attach(learner, fs::events::optimizer_stepped.every(8));
  fs::ProgressBar({.table = false}).attach(learner);

  fs::ReplayBuffer replay(100'000);
  const Policy champion;
  double best = 0;
  {
    // Each thread has a policy of its own on the CPU, and calls `use` after each new snapshot.
    std::vector<std::jthread> threads;
    const auto follow = [&](auto use) {
      threads.emplace_back(
          [&snapshots, policy = Policy(), use](const std::stop_token& stop) mutable {
            for (int64_t seen = 0; snapshots.wait_for_newer(seen, stop);) {
              seen = snapshots.load_into(policy.network);
              use(policy);
            }
          });
    };
    for (int64_t index = 0; index < flags.actors; ++index) {
      Actor actor(fs::Random(setup.seed, {index}), replay);
      actor(champion);  // So that the learner has something to sample.
      follow(actor);
    }
    follow([&, random = fs::Random(setup.seed)](const Policy& policy) mutable {
      if (best >= kSolved || mean_episode_length(policy, 1, random) < kSolved) return;
      if (const double score = mean_episode_length(policy, 100, random); score > best) {
        best = score;
        fs::load_state_dict(champion.network, fs::state_dict(policy.network));
      }
      if (best >= kSolved) learner.terminate();
    });

    const auto sample = [&] {
      const std::vector<Tensor> rows = replay.sample(128);
      return Batch(rows[0], {rows[1], rows[2], rows[3]});
    };
    learner.run(sample, {.max_iters = flags.max_steps});
  }
  TORCH_CHECK(best >= kSolved, "not solved in ", flags.max_steps, " steps; raise --max-steps");
  fs::save_safetensors(setup.out / "model.safetensors", fs::state_dict(champion.network));
  return {{"mean_episode_length", best},
          {"optimizer_steps", learner.state().optimizer_steps},
          {"transitions", replay.added()}};
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  const Program program{
      .name = "cart_pole",
      .description = "Learns to balance a pole on a cart, from the play of actor threads.",
      .example = "--actors 4 --seed 1",
      .flags = {{"--actors", &flags.actors, "The threads that play"},
                {"--max-steps", &flags.max_steps, "The optimizer steps after which it gives up"}}};
  return run_program(program, argc, argv, [&](const Setup& setup) { return learn(flags, setup); });
}

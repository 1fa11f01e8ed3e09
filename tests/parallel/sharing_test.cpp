// What each filling of `Sharing` promises. CMakeLists.txt starts each suite in the job that it
// needs: one process or two ranks. test_hosts.py starts the fake TPU's two hosts.

#include "firesteel/parallel/sharing.h"

#include <torch/torch.h>

#include <cstdlib>

#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "firesteel/distributed/one_rank.h"
#include "firesteel/train/auto_model.h"
#include "firesteel/train/trainer.h"
#include "tests/support/support.h"

namespace {

namespace dist = fs::distributed;
using fs::detail::choose_sharing;
using fs::detail::Sharing;
using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using testing::HasSubstr;

constexpr int64_t kColumns = 1 << 16;
constexpr int64_t kRowBytes = kColumns * sizeof(float);

uint64_t seed() { return at::detail::getDefaultCPUGenerator().current_seed(); }

int64_t bytes_on(const char* name) { return fs::memory_info(fs::device(name)).used.value(); }

/// The contract wherever the library sends nothing itself.
void expect_nothing_is_sent(const Sharing& sharing) {
  const at::Tensor weight = torch::tensor({3.0F});
  sharing.make_equal({weight}, "the test");
  EXPECT_EQ(weight.item<float>(), 3);
  torch::manual_seed(5);
  sharing.separate_seeds([](int /*rank*/) { return 6; });
  EXPECT_EQ(seed(), 5);
  EXPECT_FALSE(sharing.needs_gradients());
  EXPECT_EQ(sharing.make_exchange({weight}, /*is_wanted=*/true), nullptr);
  EXPECT_TRUE(sharing.reduce_loss(weight, 2, /*is_sum=*/false).is_same(weight));
  EXPECT_FALSE(sharing.has_talking_layers());
  EXPECT_FALSE(sharing.backward_talks());
}

/// Of a batch of 4 rows, the last of 4 devices gets one, and the values stay.
void expect_upload_in_four_parts(const Sharing& sharing) {
  ASSERT_EQ(sharing.parts_on(device()), 4);
  const at::Tensor rows = torch::randn({4, kColumns});
  const int64_t before = bytes_on("xla:3");
  at::Tensor batch;
  sharing.upload(4, [&] { batch = rows.to(device()); });
  EXPECT_EQ(bytes_on("xla:3") - before, kRowBytes);
  sharing.split(4, batch);
  EXPECT_TRUE(close(batch, rows, 0, 0));
}

/// The loss is the mean of `w * x`, so one step at rate 1 takes the mean of x from `w`.
auto trainer_of(const torch::nn::Linear& model, int64_t replicas) {
  torch::nn::init::zeros_(model->weight);
  return fs::create_supervised_trainer(
      model, torch::optim::SGD(model->parameters(), 1.0),
      [](const at::Tensor& y_pred, const at::Tensor& /*y*/) { return y_pred.mean(); },
      {.replicas = replicas});
}

auto one_weight() { return torch::nn::Linear(torch::nn::LinearOptions(1, 1).bias(false)); }

std::vector<torch::data::Example<>> batch_of(const std::vector<float>& samples) {
  const at::Tensor x = torch::tensor(samples).unsqueeze(1);
  return {{x, x}};
}

TEST(Alone, SplitsAndSendsNothing) {
  const auto sharing = choose_sharing(std::nullopt, device());
  EXPECT_FALSE(sharing->splits_data());
  EXPECT_EQ(sharing->parts_on(device()), 1);
  int copies = 0;
  sharing->upload(1, [&] { ++copies; });
  EXPECT_EQ(copies, 1);
  EXPECT_FALSE(sharing->spans_hosts(device()));
  expect_nothing_is_sent(*sharing);
  EXPECT_TRUE(dist::is_main_process());
}

TEST(Alone, TheCpuIsAllDevicesAndNotTwo) {
  EXPECT_EQ(choose_sharing(fs::all_devices, torch::kCPU)->parts_on(torch::kCPU), 1);
  const auto two = choose_sharing(2, torch::kCPU);
  EXPECT_THAT(error_of([&] { two->parts_on(torch::kCPU); }), HasSubstr("expected an XLA device"));
}

TEST(Replicas, SplitTheBatchAndLeaveTheRestToTheCompiler) {
  const auto sharing = choose_sharing(fs::all_devices, device());
  EXPECT_FALSE(sharing->splits_data());
  EXPECT_FALSE(sharing->spans_hosts(device()));
  expect_upload_in_four_parts(*sharing);
  expect_nothing_is_sent(*sharing);
}

TEST(Replicas, AnUploadThatThrowsLeavesLaterOnesWhole) {
  const auto sharing = choose_sharing(4, device());
  EXPECT_THROW(sharing->upload(4, [] { throw std::runtime_error("no batch"); }),
               std::runtime_error);
  const int64_t before = bytes_on("xla:3");
  const at::Tensor whole = torch::randn({4, kColumns}).to(device());
  EXPECT_EQ(bytes_on("xla:3"), before);
}

TEST(Replicas, FollowAModelThatMovesAfterItsTrainerIsMade) {
  const torch::nn::Linear model = one_weight();
  auto trainer = trainer_of(model, 2);
  model.ptr()->to(device());
  trainer.run(batch_of({1, 1, 1, 5}));
  EXPECT_EQ(model->weight.item<float>(), -2);
}

bool is_first_host() {
  fs::device("xla");
  return std::string_view(std::getenv("FAKE_TPU_HOST")) == "0";
}

TEST(Hosts, SpanTheSliceUnlessOneWorksAlone) {
  const auto sharing = choose_sharing(fs::all_devices, device());
  EXPECT_FALSE(sharing->splits_data());
  EXPECT_FALSE(sharing->needs_gradients());
  EXPECT_EQ(sharing->parts_on(device()), 8);
  EXPECT_TRUE(sharing->spans_hosts(device()));
  EXPECT_FALSE(sharing->spans_hosts(torch::kCPU));
  EXPECT_FALSE(choose_sharing(1, device())->spans_hosts(device()));
  EXPECT_THAT(error_of([] { choose_sharing(4, device())->parts_on(device()); }),
              HasSubstr("trains on all of its 8 devices"));
  const dist::LocalScope alone;
  EXPECT_FALSE(sharing->spans_hosts(device()));
  expect_upload_in_four_parts(*sharing);
  expect_nothing_is_sent(*sharing);
}

TEST(Hosts, TakeTheFirstOnesTensorsBitForBit) {
  const at::Tensor odd = torch::tensor({-0.0F, 1e-40F, NAN, -INFINITY, 3.0F, -7.5F});
  // The last is on the CPU, and takes a message of the second length.
  const std::vector<at::Tensor> firsts{odd.view({2, 3}).t(), odd.to(at::kBFloat16), odd * 2,
                                       torch::tensor({INT64_MIN + 5, int64_t{9}}),
                                       torch::arange(9000, at::kDouble)};
  std::vector<at::Tensor> own;
  own.reserve(firsts.size());
  for (const at::Tensor& first : firsts) {
    own.push_back((is_first_host() ? first : torch::ones_like(first))
                      .to(first.dtype() == at::kDouble ? torch::kCPU : device()));
  }
  choose_sharing(fs::all_devices, device())->make_equal(own, "the test");
  const auto bytes = [](const at::Tensor& tensor) {
    return tensor.cpu().contiguous().view(at::kByte);
  };
  for (size_t i = 0; i < own.size(); ++i) EXPECT_TRUE(bytes(own[i]).equal(bytes(firsts[i]))) << i;
}

TEST(Hosts, AtDifferentPlacesAllGetAnError) {
  const at::Tensor weight = torch::ones({is_first_host() ? 2 : 3}).to(device());
  EXPECT_THAT(error_of([&] {
                choose_sharing(fs::all_devices, device())->make_equal({weight}, "the test");
              }),
              HasSubstr("every host must make the same calls"));
}

TEST(Hosts, OnlyTheFirstIsMain) {
  const bool is_first = is_first_host();
  EXPECT_EQ(dist::is_main_process(), is_first);
  bool has_run = false;
  dist::one_rank_only([&] { has_run = true; }, {.with_barrier = true})();
  EXPECT_EQ(has_run, is_first);
}

TEST(Ranks, ReadOtherSamplesWithTheFirstOnesWeights) {
  const auto sharing = choose_sharing(std::nullopt, device());
  EXPECT_TRUE(sharing->splits_data());
  EXPECT_EQ(sharing->parts_on(device()), 1);
  EXPECT_FALSE(sharing->spans_hosts(device()));
  const at::Tensor weight = torch::tensor({3.0F + dist::get_rank()});
  sharing->make_equal({weight}, "the test");
  EXPECT_EQ(weight.item<float>(), 3);
  EXPECT_EQ(dist::is_main_process(), dist::get_rank() == 0);
}

TEST(Ranks, GetANewSeedOnlyIfAnEarlierOneHasTheirs) {
  const auto sharing = choose_sharing(std::nullopt, device());
  torch::manual_seed(5);
  sharing->separate_seeds([](int rank) { return 100 + rank; });
  const uint64_t own = dist::get_rank() == 0 ? 5 : 101;
  EXPECT_EQ(seed(), own);
  sharing->separate_seeds([](int rank) { return 200 + rank; });
  EXPECT_EQ(seed(), own);
}

// Rank 0 has 1 sample with the value 2, and rank 1 has 3 with the mean 6.
TEST(Ranks, WeighGradientsAndLossesByTheirSamples) {
  const auto sharing = choose_sharing(std::nullopt, device());
  const double count = dist::get_rank() == 0 ? 1 : 3;
  const float value = dist::get_rank() == 0 ? 2 : 6;
  const at::Tensor weight = torch::zeros({1}, torch::requires_grad());
  EXPECT_TRUE(sharing->needs_gradients());
  EXPECT_EQ(sharing->make_exchange({weight}, /*is_wanted=*/false), nullptr);
  const auto exchange = sharing->make_exchange({weight}, /*is_wanted=*/true);
  exchange->backward({weight}, count, /*last=*/true, [&] { (weight * value).sum().backward(); });
  EXPECT_EQ(exchange->finish({weight}, count, count), 4);
  EXPECT_EQ(weight.grad().item<float>(), 5);
  EXPECT_EQ(sharing->reduce_loss(torch::tensor(value), count, /*is_sum=*/false).item<float>(), 5);
  EXPECT_EQ(sharing->reduce_loss(torch::tensor(value), 1, /*is_sum=*/true).item<float>(), 8);
}

TEST(Ranks, TalkFromASynchronizedLayerToItsBackwardPass) {
  const auto sharing = choose_sharing(std::nullopt, device());
  auto norm = dist::auto_model(torch::nn::BatchNorm1d(2), {.device = device(), .sync_bn = true});
  EXPECT_NE(sharing->make_exchange(norm->parameters(), /*is_wanted=*/false), nullptr);
  EXPECT_TRUE(sharing->has_talking_layers());
  EXPECT_FALSE(sharing->backward_talks());
  const at::Tensor loss = norm(torch::randn({3, 2}, torch::requires_grad())).sum();
  EXPECT_TRUE(sharing->backward_talks());
  loss.backward();
  EXPECT_FALSE(sharing->backward_talks());
}

TEST(Ranks, SendNothingInALocalScope) {
  const auto sharing = choose_sharing(std::nullopt, device());
  const dist::LocalScope alone;
  expect_nothing_is_sent(*sharing);
}

TEST(RanksWithReplicas, SplitEachRanksBatchAndExchangeGradients) {
  const auto sharing = choose_sharing(4, torch::Device(torch::kXLA, 0));
  EXPECT_TRUE(sharing->splits_data());
  EXPECT_TRUE(sharing->needs_gradients());
  expect_upload_in_four_parts(*sharing);
}

TEST(RanksWithReplicas, TrainOnTheMeanOfAllSamples) {
  const torch::nn::Linear model = one_weight();
  model.ptr()->to(device());
  trainer_of(model, 2).run(dist::get_rank() == 0 ? batch_of({1, 1, 1, 5}) : batch_of({7, 9}));
  EXPECT_FLOAT_EQ(model->weight.item<float>(), -4);
}

}  // namespace

// The suites whose names begin with "Shared" also run on two ranks.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <set>

#include "tests/text/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace dist = fs::distributed;

/// Sample `i` has `2 + i * 7 % longest` tokens, the end included.
fs::TextDataset varied(int64_t size, int64_t longest, const fs::TextOptions& options = {},
                       bool is_encoder = false) {
  std::vector<fs::Dict> records;
  fs::Random random(1);
  for (int64_t i = 0; i < size; ++i) {
    std::string text(1 + i * 7 % longest, ' ');
    for (char& c : text) c = static_cast<char>('c' + random.below(20));
    records.push_back({{"text", text}});
  }
  return {fs::Records(records), letters(is_encoder), options};
}

std::vector<Ids> rows(const fs::Dict& batch, std::string_view key) {
  std::vector<Ids> all;
  for (const at::Tensor& row : batch.get<at::Tensor>(key).cpu().unbind()) {
    all.emplace_back(row.data_ptr<int64_t>(), row.data_ptr<int64_t>() + row.numel());
  }
  return all;
}

template <class Loader>
std::vector<Ids> pass_of(Loader& loader, std::string_view key = "input_ids") {
  std::vector<Ids> all;
  for (const fs::Dict& batch : loader) std::ranges::copy(rows(batch, key), std::back_inserter(all));
  return all;
}

TEST(TextLoader, PacksWithNoLabelAcrossABoundary) {
  const fs::TextDataset data =
      dataset_of(R"({"text": "b"} {"prompt": "cc", "completion": "a"} {"text": "ccca"})");
  fs::TextLoader loader(data, {.batch_size = 2,
                               .keys = {"input_ids", "attention_mask", "labels", "target",
                                        "position_ids", "segment_ids"},
                               .lengths = {8},
                               .pack = true});
  ASSERT_EQ(loader.size(), 1);
  const fs::Dict batch = *loader.begin();
  EXPECT_THAT(rows(batch, "input_ids"), ElementsAre(Ids{kC, kC, kC, kA, kEnd, kB, kEnd, kPad},
                                                    Ids{kC, kC, kA, kEnd, kPad, kPad, kPad, kPad}));
  EXPECT_EQ(rows(batch, "labels")[0], (Ids{kNo, kC, kC, kA, kEnd, kNo, kEnd, kNo}));
  EXPECT_EQ(rows(batch, "target")[0], (Ids{kC, kC, kA, kEnd, kNo, kEnd, kNo, kNo}));
  EXPECT_EQ(rows(batch, "position_ids")[0], (Ids{0, 1, 2, 3, 4, 0, 1, 0}));
  EXPECT_EQ(rows(batch, "segment_ids")[0], (Ids{1, 1, 1, 1, 1, 2, 2, 0}));
  EXPECT_EQ(rows(batch, "attention_mask")[0], (Ids{1, 1, 1, 1, 1, 1, 1, 0}));
}

TEST(TextLoader, GivesEachSampleOnceInFewShapes) {
  const fs::TextDataset data = varied(403, 99, {.max_length = 100});
  std::multiset<Ids> expected;
  for (int64_t i = 0; i < data.size(); ++i) expected.insert(data.get(i).input_ids);
  std::vector<int64_t> cells;
  for (const int way : {0, 1, 2}) {
    fs::TextLoader loader(
        data, {.batch_size = 8, .shuffle = true, .group_by_length = way == 1, .pack = way == 2});
    std::multiset<Ids> seen;
    cells.push_back(0);
    for (const Ids& row : pass_of(loader)) {
      EXPECT_THAT(std::ssize(row), ::testing::AnyOf(16, 32, 64, 96, 100));
      cells.back() += std::ssize(row);
      for (auto at = row.begin(); at != row.end() && *at != kPad;) {
        const auto end = std::find(at, row.end(), kEnd) + 1;
        seen.emplace(std::exchange(at, end), end);
      }
    }
    EXPECT_EQ(seen, expected);
  }
  EXPECT_LT(cells[1], cells[0] * 3 / 4);
  EXPECT_LT(cells[2], cells[1]);
}

TEST(TextLoader, ResumesInMidPassWhateverItsWorkers) {
  for (const int way : {0, 1, 2}) {
    const fs::TextDataset data = varied(30, 20, {.max_length = 32}, /*is_encoder=*/way == 0);
    fs::TextLoaderOptions options{
        .batch_size = 2, .shuffle = true, .group_by_length = way == 1, .pack = way == 2};
    fs::TextLoader whole(data, options);
    const std::vector<Ids> first = pass_of(whole);
    const std::vector<Ids> second = pass_of(whole);
    EXPECT_NE(first, second);
    options.workers = 2;
    options.device = device();
    fs::TextLoader resumed(data, options);
    resumed.load_state_dict(whole.state_dict());
    std::vector<Ids> rest(second.begin(), second.begin() + 6);
    for (auto at = resumed.resume_at(3); at != resumed.end(); ++at) {
      EXPECT_EQ(at->get<at::Tensor>("labels").device().type(), device().type());
      std::ranges::copy(rows(*at, "input_ids"), std::back_inserter(rest));
    }
    EXPECT_EQ(rest, second);
    EXPECT_EQ(pass_of(resumed), pass_of(whole));
  }
}

TEST(TextLoader, HidesTokensAsBertDoes) {
  const fs::TextDataset data = varied(300, 200, {.max_length = 128}, true);
  fs::TextLoader loader(data, {.batch_size = 16});
  const std::vector<Ids> inputs = pass_of(loader);
  const std::vector<Ids> labels = pass_of(loader, "labels");
  double tokens = 0;
  double chosen = 0;
  double masks = 0;
  for (int64_t i = 0; i < data.size(); ++i) {
    Ids restored = inputs[i];
    for (size_t k = 0; k < restored.size(); ++k) {
      if (labels[i][k] != kNo) restored[k] = labels[i][k];
      ASSERT_TRUE(labels[i][k] == kNo || labels[i][k] > kMask);
    }
    restored.resize(data.length(i));
    EXPECT_EQ(restored, data.get(i).input_ids);
    const int64_t own = std::ssize(labels[i]) - std::ranges::count(labels[i], kNo);
    EXPECT_GT(own, 0);
    tokens += static_cast<double>(data.length(i) - 2);
    chosen += static_cast<double>(own);
    masks += static_cast<double>(std::ranges::count(inputs[i], kMask));
  }
  EXPECT_NEAR(chosen / tokens, 0.15, 0.01);
  EXPECT_NEAR(masks / chosen, 0.8, 0.03);
}

TEST(TextLoader, RefusesWhatWouldMakeAWrongBatch) {
  const fs::TextDataset causal = varied(9, 20, {.max_length = 32});
  const fs::TextDataset masked = varied(9, 20, {}, true);
  const auto refusal = [](const fs::TextDataset& data, const fs::TextLoaderOptions& options) {
    return error_of([&] { fs::TextLoader(data, options).size(); });
  };
  EXPECT_THAT(refusal(causal, {.keys = {"pixel_values"}}), HasSubstr("got 'pixel_values'"));
  EXPECT_THAT(refusal(causal, {.lengths = {8}}), HasSubstr("hold the longest sample"));
  EXPECT_THAT(refusal(causal, {.lengths = {64}}), HasSubstr(".max_length, which is 32"));
  EXPECT_THAT(refusal(masked, {.keys = {"input_ids", "labels"}}), HasSubstr("'attention_mask'"));
  EXPECT_THAT(refusal(masked, {.pack = true}), HasSubstr("the task causal"));
}

TEST(TextDataset, SplitsByItsSeed) {
  const fs::TextDataset data = varied(20, 20);
  const auto parts = fs::random_split(data, {0.75, 0.25}, 3);
  const auto indices = fs::random_split(20, {0.75, 0.25}, 3);
  ASSERT_EQ(parts[1].size(), 5);
  for (int64_t i = 0; i < 5; ++i) {
    EXPECT_EQ(parts[1].get(i).input_ids, data.get(indices[1][i].item<int64_t>()).input_ids);
  }
}

struct Bigram : torch::nn::Module {
  torch::nn::Embedding table = register_module("table", torch::nn::Embedding(32, 32));

  fs::Dict forward(const fs::Dict& batch) {
    const at::Tensor logits = table(batch.get<at::Tensor>("input_ids")).slice(1, 0, -1);
    const at::Tensor labels = batch.get<at::Tensor>("labels").slice(1, 1);
    return {{"loss", at::cross_entropy_loss(logits.flatten(0, 1), labels.flatten())}};
  }
};

TEST(SharedText, TrainsAsALoopOverUnpaddedSamplesDoes) {
  const fs::TextDataset data = varied(9, 20);
  torch::manual_seed(0);
  const auto model = std::make_shared<Bigram>();
  at::Tensor expected = model->table->weight.detach().clone();
  for (int64_t first = 0; first < data.size(); first += 4) {
    Ids from;
    Ids to;
    for (int64_t i = first; i < std::min(first + 4, data.size()); ++i) {
      const Ids ids = data.get(i).input_ids;
      from.insert(from.end(), ids.begin(), ids.end() - 1);
      to.insert(to.end(), ids.begin() + 1, ids.end());
    }
    expected.requires_grad_();
    at::cross_entropy_loss(expected.index({at::tensor(from)}), at::tensor(to)).backward();
    expected = (expected - expected.grad()).detach();
  }
  model->to(device());
  torch::optim::SGD optimizer(model->parameters(), 1.0);
  auto trainer = fs::create_supervised_trainer<fs::Dict>(model, optimizer, fs::ModelLoss(),
                                                         {.gradient_accumulation_steps = 2});
  trainer.run(fs::TextLoader(data, {.batch_size = 2}));
  EXPECT_TRUE(close(model->table->weight, expected));
}

TEST(SharedText, GivesEachRankItsRowsOfEachBatch) {
  const fs::TextDataset data = varied(40, 20, {.max_length = 32});
  for (const bool pack : {false, true}) {
    fs::TextLoaderOptions options{.batch_size = 4,
                                  .shuffle = true,
                                  .lengths = {32},
                                  .pack = pack,
                                  .drop_last = true,
                                  .seed = 1};
    fs::TextLoader whole(data, options);
    auto shared = dist::auto_dataloader(fs::TextLoader(data, options));
    std::vector<Ids> gathered;
    for (const fs::Dict& batch : shared) {
      const at::Tensor& own = batch.get<at::Tensor>("input_ids");
      EXPECT_EQ(own.size(0), 4 / dist::get_world_size());
      std::ranges::copy(rows({{"all", dist::all_gather(own)}}, "all"),
                        std::back_inserter(gathered));
    }
    EXPECT_EQ(gathered, pass_of(whole));
  }
}

TEST(SharedTensorDictLoader, GivesTheBatchesOfATensorLoaderByName) {
  const at::Tensor x = at::arange(22, at::kFloat).view({11, 2}).to(device());
  const at::Tensor y = at::arange(11).to(device());
  const fs::TensorLoaderOptions options{
      .batch_size = 4, .shuffle = true, .seed = 5, .sharding = fs::Sharding::always};
  fs::TensorLoader plain(x, y, options);
  fs::TensorDictLoader named({{"x", x}, {"target", y}}, options);
  named.begin();
  fs::TensorDictLoader resumed({{"x", x}, {"target", y}}, {.batch_size = 4, .shuffle = true});
  resumed.set_sharding(fs::Sharding::always);
  resumed.load_state_dict(named.state_dict());
  auto expected = plain.begin();
  for (auto at = resumed.resume_at(1); at != resumed.end(); ++at) {
    ++expected;
    EXPECT_TRUE(close(at->get<at::Tensor>("x"), expected->data));
    EXPECT_TRUE(close(at->get<at::Tensor>("target"), expected->target));
  }
  EXPECT_TRUE(++expected == plain.end());

  const auto parts = fs::random_split(fs::Dict{{"x", x}, {"target", y}}, {0.7, 0.3}, 2);
  const at::Tensor chosen = fs::random_split(11, {0.7, 0.3}, 2)[1];
  EXPECT_TRUE(close(parts[1].get<at::Tensor>("target"), chosen));
  EXPECT_TRUE(close(parts[1].get<at::Tensor>("x"), x.cpu().index({chosen})));
  EXPECT_THAT(error_of([&] { fs::TensorDictLoader({{"x", x}, {"z", x[0]}}).size(); }),
              HasSubstr("'x' of shape [11, 2] and 'z' of shape [2]"));
}

TEST(DefaultCollate, TakesDictsByName) {
  const auto get = [](int64_t i) {
    return fs::Dict{{"x", at::full({2}, i)},
                    {"class", i},
                    {"weight", i == 0 ? fs::Value(1) : fs::Value(0.5)},
                    {"name", std::to_string(i)},
                    {"more", fs::Dict{{"odd", i == 1}}}};
  };
  const fs::Dict batch = *fs::DataLoader(2, get, {.batch_size = 2}).begin();
  EXPECT_THAT(rows(batch, "x"), ElementsAre(Ids{0, 0}, Ids{1, 1}));
  EXPECT_TRUE(close(batch.get<at::Tensor>("class"), at::arange(2)));
  EXPECT_TRUE(close(batch.get<at::Tensor>("weight"), at::tensor({1.0F, 0.5F})));
  EXPECT_THAT(batch.get<std::vector<std::string>>("name"), ElementsAre("0", "1"));
  EXPECT_TRUE(close(batch.get<fs::Dict>("more").get<at::Tensor>("odd"), at::arange(2).eq(1)));

  const auto refusal = [](const fs::Dict& other) {
    return error_of(
        [&] { fs::DefaultCollate()(std::vector<fs::Dict>{{{"x", at::ones(2)}}, other}); });
  };
  EXPECT_THAT(refusal({{"y", at::ones(2)}}), HasSubstr("got {'x'} and {'y'}"));
  EXPECT_THAT(refusal({{"x", at::ones(3)}}), HasSubstr("(in 'x')"));
}

}  // namespace

// How export_model follows sizes. A file is read back, and compared with the function at many
// sizes.

#include <firesteel/exporter/export_model.h>
#include <torch/torch.h>

#include <random>
#include <thread>

#include "tests/support/support.h"

namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using torch::Tensor;
using torch::indexing::None;
using torch::indexing::Slice;
using Function = std::function<Tensor(const Tensor&)>;

Tensor rows(int64_t batch, int64_t length) { return torch::randn({batch, length, 4}); }

class ExportSizes : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fs::testing::device().is_cpu()) GTEST_SKIP() << "it uses only the CPU";
  }

  void write(const Function& function, const Tensor& example = rows(4, 8),
             fs::ExportOptions options = {}) {
    options.axes = {{"input", {"batch", "length"}}};
    fs::export_model(path, function, {example}, options);
  }

  void expect_follows(const Function& function, const Tensor& example = rows(4, 8),
                      const std::vector<int64_t>& lengths = {1, 2, 9, 23, 64, 129, 300, 701}) {
    write(function, example);
    fs::ExportedModule loaded = fs::load_exported(path);
    for (const int64_t batch : {1, 19}) {
      for (const int64_t length : lengths) {
        const Tensor x = rows(batch, length);
        EXPECT_TRUE(fs::testing::close(loaded->forward(x), function(x), 1e-5, 1e-5)) << x.sizes();
      }
    }
  }

  std::string refusal_of(const Function& function, const Tensor& example = rows(4, 8)) {
    std::string message = fs::testing::error_of([&] { write(function, example); });
    EXPECT_FALSE(std::filesystem::exists(path));
    return message;
  }

  fs::testing::TemporaryFolder folder;
  std::filesystem::path path = folder / "model.pt2";
};

TEST_F(ExportSizes, FollowsProductsAndSums) {
  const Function function = [](const Tensor& x) {
    const int64_t batch = x.size(0);
    const int64_t length = x.size(1);
    return torch::cat({x.view({batch * length * 4}), torch::arange(2 * length + 3) + batch,
                       torch::ones(batch + length), torch::zeros(batch * (length + 1))});
  };
  expect_follows(function);
  expect_follows(function, rows(1, 1));
  expect_follows(function, torch::zeros({4, 4, 4}));
}

TEST_F(ExportSizes, FollowsRoundingAndLimits) {
  expect_follows([](const Tensor& x) {
    const int64_t n = x.size(1);
    const auto share = static_cast<int64_t>(static_cast<double>(n) * 0.15);
    std::vector<Tensor> parts;
    for (const int64_t number :
         {n / 2, (n + 2) / 3, (n + 127) / 128, (n + 7) / 8 * 8, n % 5, (32 - n % 32) % 32,
          std::min<int64_t>(n, 100), share, std::max<int64_t>(n - 40, 0), std::min(n, x.size(0)),
          std::max<int64_t>(n / 8, 1), x.size(0) * (n / 4)}) {
      parts.push_back(torch::full({1}, number));
    }
    return torch::cat(parts);
  });
}

// Each number is a random formula, which the file must follow wherever it is not refused.
TEST_F(ExportSizes, FollowsOrRefusesRandomFormulas) {
  using Formula = std::function<int64_t(int64_t, int64_t)>;
  std::mt19937 random(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test is seeded.
  const std::function<Formula(int)> make = [&](int depth) -> Formula {
    const auto c = static_cast<int64_t>(2 + random() % (random() % 2 == 0 ? 8 : 150));
    const auto kind = random() % (depth == 0 ? 2 : 9);
    if (depth == 0)
      return [=](int64_t batch, int64_t length) { return kind == 0 ? batch : length; };
    return [=, f = make(depth - 1), g = make(0)](int64_t batch, int64_t length) {
      const int64_t a = f(batch, length);
      const int64_t b = g(batch, length);
      return std::array{a + c,          a * c, a / c, a % c,        std::min(a, c),
                        std::max(a, c), a + b, a * b, a > c ? b : c}[kind];
    };
  };
  int followed = 0;
  constexpr int kCount = 20;
  for (int i = 0; i < kCount; ++i) {
    const Formula formula = make(1 + i % 2);
    const Function function = [&](const Tensor& x) {
      return torch::full({1}, formula(x.size(0), x.size(1)));
    };
    if (fs::testing::error_of([&] { write(function); }).starts_with("export_model")) continue;
    ++followed;
    fs::ExportedModule loaded = fs::load_exported(path);
    for (int j = 0; j < 100; ++j) {
      const Tensor x = torch::empty({}).expand(
          {1 + static_cast<int64_t>(random() % 400), 1 + static_cast<int64_t>(random() % 400), 4});
      ASSERT_TRUE(loaded->forward(x).equal(function(x))) << "formula " << i << " at " << x.sizes();
    }
  }
  EXPECT_GT(followed, kCount / 2);
}

TEST_F(ExportSizes, FollowsRealNumbers) {
  expect_follows([](const Tensor& x) {
    const auto length = static_cast<double>(x.size(1));
    const auto batch = static_cast<float>(x.size(0));
    return x / std::sqrt(length) + x * (3 / batch) + x.sum() / x.numel() + batch / length +
           torch::tensor(length) * 0.01;
  });
}

// At the example's length, which is the table's, LibTorch's indexing calls no `slice`.
TEST_F(ExportSizes, FindsSlicesThatTheExampleDoesNotNeed) {
  const Tensor mask = torch::ones({16, 16}).tril();
  const Function attend = [&](const Tensor& x) {
    return mask.index({Slice(0, x.size(1)), Slice(0, x.size(1))}).matmul(x);
  };
  expect_follows(attend, rows(2, 16), {1, 5, 15, 16});
  expect_follows([](const Tensor& x) { return x.index({Slice(), Slice(0, 50)}).cumsum(1); });
  expect_follows([](const Tensor& x) { return x.index({Slice(), Slice(-3, None)}); });
  expect_follows([](const Tensor& x) { return x.slice(1, std::max<int64_t>(x.size(1) - 20, 0)); });
}

// The product makes each call so dear that only short ones are traced by themselves.
TEST_F(ExportSizes, FindsWhatADearModelDoesOnlyAtLargeSizes) {
  const Tensor wide = torch::randn({4, 4096});
  const auto dear = [&](const Tensor& x) { return x.matmul(wide).amax(2); };
  const auto last = [](const Tensor& x, int64_t count) {
    return x.narrow(1, std::max<int64_t>(x.size(1) - count, 0), std::min(x.size(1), count));
  };
  EXPECT_THAT(refusal_of([&](const Tensor& x) { return dear(x.size(1) > 700 ? -x : x); }),
              AllOf(HasSubstr("length = 701"), HasSubstr("aten.neg")));
  const std::vector<int64_t> lengths = {9, 700};
  expect_follows([&](const Tensor& x) { return dear(x.size(1) > 600 ? x.slice(1, -600) : x); },
                 rows(2, 8), lengths);
  expect_follows([&](const Tensor& x) { return dear(last(x, 600)); }, rows(2, 8), lengths);

  // Where it is too dear to trace, the file ends.
  write([&](const Tensor& x) { return dear(last(x, 500'000)); });
  EXPECT_EQ(fs::load_exported(path)->inputs()[0].sizes[1].max, 500'000);
  write([&](const Tensor& x) { return dear(x); });
  EXPECT_FALSE(fs::load_exported(path)->inputs()[0].sizes[1].max);
}

// A dry run cannot take a gradient.
TEST_F(ExportSizes, TracesAModelThatTakesAGradientAtLargeSizes) {
  const Tensor wide = torch::randn({4, 256});
  const auto slope = [&](const Tensor& x) {
    const torch::AutoGradMode with_grad(true);
    const Tensor position = x.detach().requires_grad_();
    return torch::autograd::grad({position.matmul(wide).tanh().sum()}, {position})[0];
  };
  const auto largest_batch = [&](const Function& function, const fs::ExportOptions& options = {}) {
    fs::export_model(path, function, {rows(4, 2)}, options);
    return fs::load_exported(path)->inputs()[0].sizes[0].max;
  };
  const auto branches = [&](const Tensor& x) { return slope(x.size(0) > 20'000 ? -x : x); };
  EXPECT_THAT(fs::testing::error_of([&] { largest_batch(branches); }), HasSubstr("aten.neg"));
  EXPECT_THAT(largest_batch(slope),
              ::testing::Optional(AllOf(::testing::Gt(20'000), ::testing::Lt(1'000'000))));
  EXPECT_EQ(largest_batch(slope, {.limits = {{"batch", {.max = 1'000'000}}}}), 1'000'000);
}

TEST_F(ExportSizes, LeavesATableThatGrowsWhole) {
  int64_t length = 5000;
  Tensor table = torch::arange(length).unsqueeze(1);
  const Function function = [&](const Tensor& x) {
    if (x.size(1) > length) table = torch::arange(length = x.size(1)).unsqueeze(1);
    return x.matmul(torch::ones({4, 2048})) + table.narrow(0, 0, x.size(1));
  };
  fs::testing::error_of([&] { write(function); });
  EXPECT_GT(length, 5000);
  EXPECT_TRUE(fs::testing::close(table, torch::arange(length).unsqueeze(1)));
}

TEST_F(ExportSizes, TakesAnEmptyAxisIfTheLimitsSaySo) {
  write([](const Tensor& x) { return x.sum(1) + x.size(1); }, rows(2, 3),
        {.limits = {{"length", {.min = 0}}}});
  EXPECT_TRUE(
      fs::testing::close(fs::load_exported(path)->forward(rows(3, 0)), torch::zeros({3, 4})));
}

TEST_F(ExportSizes, RefusesWorkOnAnotherThread) {
  EXPECT_THAT(
      refusal_of([](const Tensor& x) {
        Tensor y;
        std::thread([&] { y = x.tanh(); }).join();
        return y;
      }),
      HasSubstr(TORCH_VERSION_MINOR > 11 ? "aten::tanh on another thread" : "export_model"));
}

TEST_F(ExportSizes, CopesWithCopiesThatOnlySomeSizesNeed) {
  expect_follows([](const Tensor& x) { return x.transpose(0, 1).contiguous().view({-1, 4}) * 2; });
  expect_follows([](const Tensor& x) { return x.sum({1, 2}, true).squeeze(); });
}

TEST_F(ExportSizes, TakesOnlyMultiplesWhereTheModelDoes) {
  expect_follows([](const Tensor& x) { return x.view({x.size(0), x.size(1) / 32, 32, 4}).sum(2); },
                 rows(2, 64), {32, 96, 320});
}

TEST_F(ExportSizes, FollowsShapesThatFollowValues) {
  expect_follows([](const Tensor& x) {
    const Tensor chosen = x.index({x > 0});
    return torch::arange(chosen.size(0)) * chosen;
  });
  EXPECT_THAT(refusal_of([&](const Tensor& x) {
                std::filesystem::remove(path);
                return x.sum() / (x.masked_select(x > 1e9).size(0) + 1);
              }),
              HasSubstr("aten.masked_select"));
}

TEST_F(ExportSizes, RefusesBranchesOnSizes) {
  for (const int64_t size : {1, 7, 12}) {
    EXPECT_THAT(refusal_of([=](const Tensor& x) { return x.size(0) == size ? x.sin() : x.cos(); }),
                AllOf(HasSubstr("aten.sin"), HasSubstr("batch = " + std::to_string(size))));
  }
  // It would change nothing for inputs like the example.
  EXPECT_THAT(
      refusal_of([](const Tensor& x) { return x.size(1) > 1000 ? x.clamp(-99, 99) : x * 1; }),
      HasSubstr("aten.clamp"));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x * (x.size(0) == 9 ? 5 : 1); }),
              AllOf(HasSubstr("'other' of aten.mul"), HasSubstr("5 with batch = 9")));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x * std::log(x.size(1)); }),
              HasSubstr("no formula"));
}

TEST_F(ExportSizes, RefusesLoopsAndListsThatFollowSizes) {
  EXPECT_THAT(refusal_of([](const Tensor& x) {
                Tensor state = x.select(1, 0);
                for (int64_t t = 1; t < x.size(1); ++t) state = (state + x.select(1, t)).tanh();
                return state;
              }),
              AllOf(HasSubstr("aten.select"), HasSubstr("length")));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x.unbind(0)[3]; }), HasSubstr("aten.unbind"));
  EXPECT_THAT(refusal_of([](const Tensor& x) {
                return x.sum({1, 2}) * torch::tensor(std::vector<float>(x.size(0), 2));
              }),
              HasSubstr("std::vector"));
}

TEST_F(ExportSizes, NamesTheOperatorThatFixesASize) {
  const Function function = [](const Tensor& x) { return x.view({4, 32}); };
  EXPECT_THAT(refusal_of(function),
              AllOf(HasSubstr("'batch' cannot be dynamic"), HasSubstr("aten.view")));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x.view({1, 32}); }, rows(1, 8)),
              HasSubstr("aten.view"));

  fs::export_model(path, function, {rows(4, 8)}, {.dynamic_batch = false});
  EXPECT_THAT(fs::testing::error_of([&] { fs::load_exported(path)->forward(rows(2, 16)); }),
              HasSubstr("[4, 8, 4]"));
}

TEST_F(ExportSizes, KeepsToLimits) {
  const Function function = [](const Tensor& x) {
    return x.size(0) == 1 || x.size(1) > 40 || x.size(1) % 2 == 1 ? x.sin() : x.cos();
  };
  write(function, rows(4, 8),
        {.limits = {{"batch", {.min = 3}}, {"length", {.max = 40, .multiple_of = 2}}}});
  fs::ExportedModule loaded = fs::load_exported(path);
  const Tensor x = rows(30, 40);
  EXPECT_TRUE(fs::testing::close(loaded->forward(x), x.cos()));
  for (const Tensor& outside : {rows(1, 8), rows(4, 42), rows(4, 7)})
    EXPECT_THROW(loaded->forward(outside), fs::Error) << outside.sizes();
}

TEST_F(ExportSizes, RefusesBranchesOnValues) {
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x.max().item<float>() > 1e6 ? -x : x; }),
              AllOf(HasSubstr("aten.item"), HasSubstr("torch::where")));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return (x > 1e6).any().item<bool>() ? -x : x; }),
              HasSubstr("aten.item"));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x.equal(x.round()) ? -x : x * 2; }),
              HasSubstr("aten.equal"));
  EXPECT_THAT(refusal_of([](const Tensor& x) { return torch::rand(1).item<float>() < 2 ? x : -x; }),
              HasSubstr("aten.item"));
  expect_follows([](const Tensor& x) {
    TORCH_CHECK(x.isfinite().all().item<bool>(), "not finite");
    return x * torch::full({}, x.size(0)).item<float>();
  });
}

TEST_F(ExportSizes, SeesReadsAndWritesThroughPointers) {
  EXPECT_THAT(refusal_of([](const Tensor& x) { return x * *x.sum().data_ptr<float>(); }),
              HasSubstr("aten."));
  if (TORCH_VERSION_MINOR > 11) {
    EXPECT_THAT(
        refusal_of([](const Tensor& x) { return *x.sum().data_ptr<float>() > 1e9 ? -x : x; }),
        HasSubstr("reads a tensor's memory after aten.sum"));
  }
  expect_follows([](const Tensor& x) {
    Tensor table = torch::zeros(4);
    table.accessor<float, 1>()[2] = 5;
    std::array<float, 4> local = {1, 2, 3, 4};
    table += torch::from_blob(local.data(), {4}).mul_(2);
    return x * table + torch::tensor(std::vector<float>{0, 0, 7, 0});
  });
}

}  // namespace

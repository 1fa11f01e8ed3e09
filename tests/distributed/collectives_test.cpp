#include <iostream>

#include "tests/distributed/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::AllOf;
using ::testing::HasSubstr;

// NCCL refuses two ranks on one GPU.
class OneGpuForEachRank : public testing::Environment {
  void SetUp() override {
    constexpr int kSkipped = 77;
    if (!device().is_cuda() || static_cast<int>(torch::cuda::device_count()) >= ranks()) return;
    std::cout << "skipped: this machine has fewer than " << ranks() << " GPUs\n";
    std::exit(kSkipped);
  }
};
[[maybe_unused]] const auto* const kOneGpuForEachRank =
    testing::AddGlobalTestEnvironment(new OneGpuForEachRank);

TEST(Ranks, DescribeOneHost) {
  ASSERT_GT(ranks(), 1) << "run this suite under `firesteel launch`";
  EXPECT_EQ(dist::get_local_rank(), rank());
  EXPECT_EQ(dist::get_nproc_per_node(), ranks());
  EXPECT_EQ(dist::get_nnodes(), 1);
  EXPECT_EQ(dist::get_node_rank(), 0);
  EXPECT_EQ(dist::is_main_process(), rank() == 0);
  if (!device().is_cuda()) return;
  EXPECT_EQ(device().index(), rank());
  EXPECT_EQ(dist::backend(), dist::available_backends().back());
}

TEST(Collectives, ReduceNumbers) {
  EXPECT_EQ(dist::all_reduce(rank() + 1), ranks() * (ranks() + 1) / 2);
  EXPECT_EQ(dist::all_reduce(0.5, dist::ReduceOp::product), std::pow(0.5, ranks()));
  EXPECT_EQ(dist::all_reduce(rank() - 7, dist::ReduceOp::minimum), -7);
  EXPECT_EQ(dist::all_reduce(rank(), dist::ReduceOp::maximum), ranks() - 1);
  EXPECT_EQ(dist::all_reduce(1 << rank(), dist::ReduceOp::bitwise_or), (1 << ranks()) - 1);
  EXPECT_FALSE(dist::all_reduce(rank() != 1, dist::ReduceOp::bitwise_and));
  constexpr int64_t kBeyondDouble = (int64_t{1} << 53) + 1;
  EXPECT_EQ(dist::all_reduce(kBeyondDouble), kBeyondDouble * ranks());
}

// The small ones go straight to each rank, and the largest round Gloo's ring.
TEST(Collectives, SumTensorsOfEverySizeAndType) {
  const int sum = ranks() * (ranks() + 1) / 2;
  for (const int64_t size : {0, 1, 7, 400'000}) {
    for (const auto type : {at::kFloat, at::kBFloat16, at::kHalf, at::kLong, at::kShort}) {
      const at::Tensor pattern = (torch::arange(size) % 5).to(type);
      const at::Tensor own = (pattern * (rank() + 1)).to(device());
      EXPECT_TRUE(dist::all_reduce(own).is_same(own));
      EXPECT_TRUE(close(own, pattern * sum, 0, 0)) << size << ' ' << type;
    }
  }
}

TEST(Collectives, WriteThroughAView) {
  const at::Tensor matrix = torch::ones({2, 2}).to(device());
  dist::all_reduce(matrix.select(1, 0));
  const auto sum = static_cast<float>(ranks());
  EXPECT_TRUE(close(matrix, torch::tensor({{sum, 1.f}, {sum, 1.f}})));
}

TEST(Collectives, GatherUnequalShapes) {
  const at::Tensor all = dist::all_gather(torch::full({rank(), 2}, rank()).to(device()));
  EXPECT_EQ(all.device(), device());
  const at::Tensor each = torch::arange(ranks());
  EXPECT_TRUE(close(all, each.repeat_interleave(each).unsqueeze(1).repeat({1, 2})));

  const at::Tensor own = torch::ones(std::vector<int64_t>(rank() + 1, 2)).to(device());
  const auto tensors = dist::all_gather_tensors_with_shapes(own);
  for (int i = 0; i < ranks(); ++i) {
    EXPECT_TRUE(close(tensors.at(i), torch::ones(std::vector<int64_t>(i + 1, 2))));
  }
  EXPECT_THAT(error_of([&] { dist::all_gather(own); }), HasSubstr("differ only in dimension 0"));
}

TEST(Collectives, GatherAndBroadcastValues) {
  const auto value_of = [](int owner) {
    return fs::Dict{{"name", std::string(owner, 'x')},
                    {"list", fs::Value::List{true, owner, 0.25, fs::Value()}},
                    {"tensor", torch::arange(owner)}};
  };
  const auto expect_that_of = [](const fs::Value& value, int owner) {
    const auto& dict = value.as<fs::Dict>();
    EXPECT_EQ(dict.get<std::string>("name"), std::string(owner, 'x'));
    const auto& list = dict.get<fs::Value::List>("list");
    EXPECT_TRUE(list.at(0).as<bool>() && list.at(1).as<int>() == owner &&
                list.at(2).as<double>() == 0.25 && list.at(3).is_null());
    EXPECT_TRUE(close(dict.get<at::Tensor>("tensor"), torch::arange(owner)));
  };
  const fs::Value::List all = dist::all_gather(value_of(rank()));
  for (int i = 0; i < ranks(); ++i) expect_that_of(all.at(i), i);
  expect_that_of(dist::broadcast(rank() == 1 ? value_of(1) : fs::Value(), 1), 1);
  EXPECT_EQ(dist::broadcast(column({static_cast<float>(rank())}), 1).item<float>(), 1);
}

TEST(Collectives, SendValuesThatPlainJsonCannotHold) {
  if (ranks() == 1) GTEST_SKIP() << "a single process sends nothing";
  const std::string bytes("\xff\n\0", 3);
  const at::Tensor twice = torch::arange(3).to(torch::kByte);
  const at::Tensor complex = torch::ones({}, torch::kComplexDouble) * c10::complex<double>(1, 2);
  const fs::Dict sent{{"$tensor", bytes},
                      {bytes, fs::Value::List{NAN, -INFINITY, 2.0, INT64_MIN, "a\nb"}},
                      {"tensors", fs::Value::List{twice, twice, complex}},
                      {"sparse", torch::eye(2).to_sparse()}};
  const auto got = dist::all_gather(fs::Value(sent)).at((rank() + 1) % ranks()).as<fs::Dict>();
  EXPECT_EQ(got.get<std::string>("$tensor"), bytes);
  const auto& list = got.get<fs::Value::List>(bytes);
  EXPECT_TRUE(std::isnan(list.at(0).as<double>()));
  EXPECT_EQ(list.at(1).as<double>(), -INFINITY);
  EXPECT_EQ(list.at(2).kind(), fs::Value::Kind::real);
  EXPECT_EQ(list.at(3).as<int64_t>(), INT64_MIN);
  EXPECT_EQ(list.at(4).as<std::string>(), "a\nb");
  const auto tensors = got.get<std::vector<at::Tensor>>("tensors");
  tensors.at(0).zero_();  // The two that were one tensor arrive as two.
  EXPECT_TRUE(tensors.at(1).equal(torch::arange(3).to(torch::kByte)));
  EXPECT_TRUE(tensors.at(2).equal(complex));
  EXPECT_TRUE(got.get<at::Tensor>("sparse").to_dense().equal(torch::eye(2)));
}

TEST(Collectives, StayWithinAGroup) {
  const int last = ranks() - 1;
  const dist::Group ends = dist::new_group({last, 0});
  const bool inside = ends.contains(rank());
  EXPECT_EQ(dist::all_reduce(rank() + 1, dist::ReduceOp::sum, ends),
            inside ? ranks() + 1 : rank() + 1);
  EXPECT_EQ(dist::broadcast(fs::Value(rank()), last, ends).as<int>(), inside ? last : rank());
  dist::barrier();
}

TEST(Collectives, NameBothCallsWhenRanksDisagree) {
  const dist::Group group = dist::new_group(dist::Group::world().ranks());
  const at::Tensor own = torch::ones({rank() == 1 ? 3 : 2});
  EXPECT_THAT(error_of([&] { dist::all_reduce(own, dist::ReduceOp::sum, group); }),
              AllOf(HasSubstr("same calls"), HasSubstr("[2]"), HasSubstr("[3]")));
  dist::barrier();
}

TEST(Collectives, RefuseWrongArguments) {
  EXPECT_THAT(error_of([] { dist::all_reduce(at::Tensor()); }), HasSubstr("undefined"));
  EXPECT_THAT(error_of([] { dist::all_reduce(0.5, dist::ReduceOp::bitwise_or); }),
              HasSubstr("not defined for Double"));
  EXPECT_THAT(error_of([] { dist::broadcast(torch::ones({1}), 99); }), HasSubstr("got 99"));
  EXPECT_THAT(error_of([] { dist::new_group({0, 0}); }), HasSubstr("each once"));
  EXPECT_THAT(error_of([] { dist::one_rank_only([] {}, {.rank = 99})(); }), HasSubstr("got 99"));
}

TEST(OneRank, WorksAloneAndFirst) {
  int seen = 0;
  dist::one_rank_only([&] { seen = dist::all_reduce(5); }, {.rank = 1, .with_barrier = true})();
  EXPECT_EQ(seen, rank() == 1 ? 5 : 0);

  const SharedFolder folder;
  dist::one_rank_first([&] {
    const auto file = folder.path() / "download";
    EXPECT_EQ(std::filesystem::exists(file), rank() != 0);
    if (rank() == 0) write_bytes(file, "done");
  });
}

}  // namespace

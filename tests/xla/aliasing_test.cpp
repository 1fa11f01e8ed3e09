// Seeded random programs of views, in-place writes, graph ends and backward passes, against the
// CPU.

#include "firesteel/data/random.h"
#include "tests/xla/compare.h"

namespace {

using fs::testing::Tensors;
using torch::Tensor;

Tensor random_view(const Tensor& x, fs::Random& random) {
  if (x.dim() == 0) return x.unsqueeze(0);
  const int64_t dim = random.below(x.dim());
  const int64_t other = random.below(x.dim());
  const int64_t at = random.below(x.size(dim));
  switch (random.below(9)) {
    case 0:
      return x.transpose(dim, other);
    case 1:
      return x.slice(dim, at, {}, 1 + random.below(2));
    case 2:
      return x.select(dim, at);
    case 3:
      return x.reshape({-1});  // A view or a copy, as the strides decide.
    case 4:
      return x.numel() % 2 == 0 ? x.reshape({2, -1}) : x.unsqueeze(dim);
    case 5:
      return dim == other ? x.movedim(dim, 0) : x.diagonal(0, dim, other);
    case 6:
      return x.unfold(dim, at + 1, at + 1);
    case 7:
      return x.narrow(dim, 0, at + 1);
    default:
      return x.unsqueeze(0).expand_as(x.unsqueeze(0).repeat_interleave(2, 0)).select(0, 1);
  }
}

void random_write(const Tensor& x, const Tensor& other, fs::Random& random) {
  switch (random.below(5)) {
    case 0:
      x.mul_(random.uniform(0.5, 1.5));
      break;
    case 1:
      x.add_(other.mean());
      break;
    case 2:
      x.fill_(random.uniform());
      break;
    case 3:
      x.copy_(torch::arange(x.numel(), x.options()).view(x.sizes()) - other.mean());
      break;
    default:
      x.masked_fill_(torch::arange(x.numel(), x.device()).view(x.sizes()) % 2 == 0, -1);
  }
}

Tensors random_program(const Tensors& leaves, uint64_t seed) {
  fs::Random random(seed);
  Tensors pool{leaves[0] * 2, leaves[1].t() + 1};
  for (int step = 0; step < 24; ++step) {
    const Tensor x = pool[random.below(std::ssize(pool))];
    const Tensor other = pool[random.below(std::ssize(pool))];
    const int64_t action = random.below(12);
    if (action < 5) {
      pool.push_back(random_view(x, random));
    } else if (action < 9) {
      random_write(x, other, random);
    } else if (action == 9) {
      pool.push_back(random.chance(0.5) ? x.clone() : x - other.mean());
    } else if (action == 10) {
      fs::sync(x.device());
    } else {
      (x * torch::arange(x.numel(), x.options()).view(x.sizes()))
          .sum()
          .backward({}, /*retain_graph=*/true);
    }
  }
  for (const Tensor& leaf : leaves) pool.push_back(leaf.grad());
  return pool;
}

void check_programs(uint64_t first, uint64_t last) {
  const fs::testing::XlaDelta delta;
  for (uint64_t seed = first; seed < last; ++seed) {
    SCOPED_TRACE(seed);
    fs::testing::expect_as_on_cpu(
        {torch::randn({2, 3, 4}, torch::requires_grad()),
         torch::randn({4, 5}, torch::requires_grad())},
        [&](const Tensors& leaves) { return random_program(leaves, seed); }, 1e-3);
  }
  EXPECT_THAT(delta.fallbacks(), testing::IsEmpty());
}

TEST(Aliasing, RandomPrograms) { check_programs(0, 25); }
TEST(SlowAliasing, RandomPrograms) { check_programs(25, 500); }

TEST(Aliasing, ACloneOfAViewWithGapsKeepsTheOrderOfItsStrides) {
  const Tensor gaps = torch::ones({4, 5}, fs::testing::device()).t().slice(0, 0, 5, 2);
  EXPECT_THAT(gaps.clone().strides().vec(), testing::ElementsAre(1, 3));
  EXPECT_THAT(torch::zeros_like(gaps).strides().vec(), testing::ElementsAre(1, 3));
  EXPECT_TRUE(gaps.clone(torch::MemoryFormat::Contiguous).is_contiguous());
}

TEST(Aliasing, AConversionKeepsTheOrderOfTheStrides) {
  const auto views_of = [](const Tensor& x) {
    return Tensors{x[0].t(), x.permute({2, 0, 1}), x.transpose(0, 2).slice(0, 0, 4, 2),
                   x[0][0].expand({3, 4}).t(), x.unsqueeze(0).permute({0, 3, 1, 2})};
  };
  const Tensor x = torch::arange(24.0).view({2, 3, 4});
  const torch::Device xla = fs::testing::device();
  const Tensors on_host = views_of(x);
  const Tensors on_device = views_of(x.to(xla));
  const torch::Device other = fs::testing::count_xla_devices() > 1 ? fs::device("xla:1") : xla;
  for (size_t i = 0; i < on_host.size(); ++i) {
    const Tensor expected = on_host[i].to(torch::kDouble);
    expected.reshape({-1}).add_(1);  // It adds to a view or to a copy, as the strides decide.
    for (const Tensor& converted :
         {on_device[i].to(torch::kDouble), on_host[i].to(xla, torch::kDouble),
          on_device[i].to(other, torch::kDouble), on_device[i].to(torch::kCPU, torch::kDouble)}) {
      EXPECT_EQ(converted.strides(), expected.strides()) << "view " << i;
      converted.reshape({-1}).add_(1);
      EXPECT_TRUE(fs::testing::close(converted, expected)) << "view " << i;
    }
  }
  EXPECT_TRUE(on_device[0]
                  .to(torch::kDouble, false, false, torch::MemoryFormat::Contiguous)
                  .is_contiguous());
}

TEST(Aliasing, ResultsOfTheSameShapeHaveTheStridesThatTheCpuGives) {
  const auto results_on = [](torch::Device where) {
    const Tensor x = torch::rand({2, 3, 4}).to(where).permute({2, 0, 1});
    const Tensor first = torch::zeros({1}, torch::kLong).to(where);
    const Tensor one = x.new_ones({1});
    constexpr auto kNone = at::Reduction::None;
    return Tensors{x.type_as(first),
                   torch::rand_like(x),
                   x + 1,
                   x.masked_fill(x > 0, 1),
                   torch::pow(2, x),
                   torch::floor_divide(x, 2),
                   torch::hardswish(x),
                   torch::prelu(x, one),
                   torch::mse_loss(x, x, kNone),
                   torch::huber_loss(x, x, kNone),
                   torch::smooth_l1_loss(x, x, kNone),
                   torch::binary_cross_entropy(x, x, {}, kNone),
                   x.flip(0),
                   std::get<1>(x.sort(0)),
                   x.index_fill(0, first, 1),
                   x.index_put({first}, one),
                   x.put(first, one),
                   x.cumsum(0)};
  };
  const Tensors expected = results_on(torch::kCPU);
  const Tensors actual = results_on(fs::testing::device());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(actual[i].strides(), expected[i].strides()) << "result " << i;
  }
}

TEST(Aliasing, OtherDtypesOverlapsAndResizes) {
  fs::testing::expect_as_on_cpu({torch::randn({4, 6})}, [](const Tensors& in) {
    const Tensor& x = in[0];
    x.view(torch::kInt).select(0, 1).bitwise_and_(0x7fffffff);
    torch::view_as_complex(x.view({4, 3, 2})).conj().select(0, 2).fill_(2);
    const Tensor grown = x.clone().resize_({5, 6});
    grown[4].zero_();
    return Tensors{
        x,
        x.view(torch::kByte) + 0,
        x.as_strided({3, 3}, {1, 1}, 2) + 0,
        x._neg_view() + 0,
        grown,
        x.view({1, 2, 3, 4}).contiguous(torch::MemoryFormat::ChannelsLast).as_strided({24}, {1}) +
            0};
  });
}

TEST(Aliasing, TheFallbackKeepsMutationAndAliasing) {
  const fs::testing::XlaDelta delta;
  fs::testing::expect_as_on_cpu({torch::rand({3, 4}) + 1}, [](const Tensors& in) {
    const Tensor& x = in[0];
    Tensor column = x.t()[1];
    EXPECT_TRUE(column.igamma_(x.t()[2].clone()).is_same(column));
    Tensor out = torch::empty({0}, x.options().dtype(torch::kLong));
    torch::nonzero_out(out, x > 1.2);
    return Tensors{x, column + 1, out};
  });
  EXPECT_THAT(delta.fallbacks(), testing::ElementsAre(std::pair("aten::igamma_", 1),
                                                      std::pair("aten::nonzero.out", 1)));
}

}  // namespace

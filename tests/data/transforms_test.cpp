#include "firesteel/data/transforms.h"

#include "tests/support/support.h"

namespace {

namespace transforms = fs::transforms;
using fs::testing::close;
using fs::testing::error_of;
using ::testing::HasSubstr;

torch::Tensor numbered_image() {
  return torch::arange(12).view({1, 3, 4}).to(fs::testing::device());
}

TEST(Transforms, CropAndFlip) {
  const auto image = numbered_image();
  EXPECT_TRUE(close(transforms::crop(image, 1, 2, {2, 2}), torch::tensor({{{6, 7}, {10, 11}}})));
  EXPECT_TRUE(close(transforms::center_crop(image, {1, 2}), torch::tensor({{{5, 6}}})));
  EXPECT_TRUE(close(transforms::horizontal_flip(image)[0][0], torch::tensor({3, 2, 1, 0})));
  EXPECT_TRUE(close(transforms::vertical_flip(image)[0][0], torch::tensor({8, 9, 10, 11})));
}

TEST(Transforms, RandomOnesReachEveryOutcome) {
  const auto image = torch::tensor({{{1, 2}, {3, 4}}});
  fs::Random random(0);
  std::map<int64_t, int> corners;
  int horizontal = 0;
  int vertical = 0;
  for (int i = 0; i < 1600; ++i) {
    ++corners[transforms::random_crop(image, {1, 1}, random, 1).item<int64_t>()];
    horizontal += transforms::random_horizontal_flip(image, random, 0.25)[0][0][0].item<int>() == 2;
    vertical += transforms::random_vertical_flip(image, random)[0][0][0].item<int>() == 3;
  }
  for (const int64_t value : {1, 2, 3, 4}) EXPECT_NEAR(corners[value], 100, 35);
  EXPECT_NEAR(horizontal, 400, 60);
  EXPECT_NEAR(vertical, 800, 70);
}

TEST(Transforms, ResizeKeepsProportionsTypesAndLabels) {
  EXPECT_EQ(transforms::resize(torch::ones({2, 3, 10, 25}), 4).sizes(),
            at::IntArrayRef({2, 3, 4, 10}));
  EXPECT_TRUE(close(
      transforms::resize(torch::tensor({{{7, 900}}}), {1, 4}, transforms::Interpolation::nearest),
      torch::tensor({{{7, 7, 900, 900}}})));
  EXPECT_TRUE(close(transforms::resize(torch::tensor({{{0.0, 4.0}}}), {1, 4}),
                    torch::tensor({{{0.0, 1.0, 3.0, 4.0}}})));
}

TEST(Transforms, NormalizeScalesBytesFirst) {
  const auto bytes = torch::tensor({{{255}}, {{51}}}, torch::kByte).to(fs::testing::device());
  EXPECT_TRUE(
      close(transforms::normalize(bytes, {0.5, 0.1}, {0.25}), torch::tensor({{{2.0}}, {{0.4}}})));
}

TEST(Transforms, KeepSixteenBitsAndScaleByThem) {
  const auto depths = torch::tensor({{{40, 1000}, {40000, 65535}}}).to(torch::kUInt16);
  const auto holds = [](const torch::Tensor& image, const torch::Tensor& expected) {
    return image.scalar_type() == torch::kUInt16 && image.to(torch::kLong).equal(expected);
  };
  fs::Random random(0);
  EXPECT_TRUE(
      holds(transforms::horizontal_flip(depths), torch::tensor({{{1000, 40}, {65535, 40000}}})));
  EXPECT_TRUE(holds(transforms::random_vertical_flip(depths, random, 1),
                    torch::tensor({{{40000, 65535}, {40, 1000}}})));
  EXPECT_TRUE(
      holds(transforms::center_crop(transforms::random_crop(depths, {4, 4}, random, 1), {2, 2}),
            depths.to(torch::kLong)));
  EXPECT_TRUE(holds(transforms::resize(depths, 1), torch::tensor({{{26644}}})));
  const auto unit = torch::tensor({{{40.0, 1000.0}, {40000.0, 65535.0}}}) / 65535;
  EXPECT_TRUE(close(transforms::to_float(depths), unit));
  EXPECT_TRUE(close(transforms::normalize(depths, {0.5}, {0.25}), unit * 4 - 2));
}

TEST(Transforms, ResizeKeepsIdsThatAFloatCannotHold) {
  const auto ids = torch::tensor({{{16777217, 2147483647}}}, torch::kInt);
  EXPECT_TRUE(transforms::resize(ids, {1, 4}, transforms::Interpolation::nearest)
                  .equal(ids.repeat_interleave(2, -1)));
}

TEST(Transforms, RefuseBadArguments) {
  const auto image = torch::ones({3, 4, 4});
  EXPECT_THAT(error_of([&] { transforms::crop(image, 3, 0, {2, 2}); }),
              HasSubstr("to (2, 2), got (3, 0)"));
  EXPECT_THAT(error_of([&] { transforms::center_crop(image, {5, 1}); }),
              HasSubstr("4 x 4, got 5 x 1"));
  EXPECT_THAT(error_of([&] { transforms::resize(image[0], 2); }), HasSubstr("got shape [4, 4]"));
  EXPECT_THAT(error_of([&] { transforms::normalize(image, {0, 0}, {1}); }),
              HasSubstr("3 channels"));
  EXPECT_THAT(error_of([&] { transforms::normalize(image, {0}, {0}); }), HasSubstr("above 0"));
  EXPECT_THAT(error_of([&] { transforms::to_float(image.to(torch::kInt)); }),
              HasSubstr("got Int, which has no value for white"));
}

}  // namespace

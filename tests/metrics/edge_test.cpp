// Values worked by hand, and bad input.

#include <torch/torch.h>

#include <thread>

#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/firesteel.h"
#include "tests/support/memory_cap.h"
#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::device;
using fs::testing::error_of;
using ::testing::HasSubstr;

at::Tensor reals(const std::vector<float>& values, at::IntArrayRef shape = -1) {
  return at::tensor(values).view(shape).to(device());
}
at::Tensor whole(const std::vector<int64_t>& values) { return at::tensor(values).to(device()); }

fs::Value value_of(fs::Metric metric, const at::Tensor& y_pred, const at::Tensor& y,
                   const at::Tensor& mask = {}) {
  metric.update(y_pred, y, mask);
  fs::sync(device());
  return metric.compute();
}

double number_of(const fs::Metric& metric, const at::Tensor& y_pred, const at::Tensor& y,
                 const at::Tensor& mask = {}) {
  return value_of(metric, y_pred, y, mask).as<double>();
}

TEST(Counts, AreExactPastTwoToThe24) {
  fs::ConfusionMatrix matrix(2);
  matrix.update(whole({1}), whole({1}));
  for (int i = 0; i < 24; ++i) matrix.merge(matrix);
  matrix.update(whole({1}), whole({1}));
  EXPECT_TRUE(
      close(matrix.compute().as<at::Tensor>(), at::tensor({0L, 0L, 0L, 16777217L}).view({2, 2})));

  fs::Accuracy accuracy;
  accuracy.update(whole({1}), whole({1}));
  for (int i = 0; i < 24; ++i) accuracy.merge(accuracy);
  accuracy.update(whole({0}), whole({1}));
  EXPECT_EQ(accuracy.compute().as<double>(), 16777216.0 / 16777217.0);
}

TEST(Classes, ArePickedAsArgmaxPicksThem) {
  const at::Tensor values = at::tensor({-INFINITY, -INFINITY, -1.F, 0.F, 0.F, 2.F, INFINITY, NAN});
  for (const int64_t classes : {2, 8, 11, 37}) {
    for (const int64_t kinds : {2, 6, 8}) {
      const at::Tensor scores = values.take(at::randint(kinds, {200, classes}, at::kLong));
      const auto without_nan = (~scores.isnan().any(1)).sum().item<double>();
      EXPECT_DOUBLE_EQ(
          number_of(fs::Accuracy(), scores.to(device()), scores.argmax(1).to(device())),
          without_nan / 200)
          << classes;
    }
  }
}

TEST(Classes, AreAllMissedByAModelThatGivesNan) {
  for (const auto type : {at::kFloat, at::kDouble}) {
    const at::Tensor scores = at::full({4, 3}, NAN, type).to(device());
    EXPECT_EQ(number_of(fs::Accuracy(), scores, whole({0, 0, 0, 2})), 0);
    EXPECT_EQ(number_of(fs::Recall().mean(), scores, whole({0, 0, 0, 2})), 0);
  }
}

TEST(SharedParts, CountABatchOnceThatComesByHandThroughSeveralMetrics) {
  fs::ConfusionMatrix matrix(2);
  fs::Metric doubled = matrix * 2;
  const at::Tensor labels = whole({0, 1, 1});
  for (const int batches : {1, 2}) {
    matrix.update(labels, labels);
    doubled.update(labels, labels);
    EXPECT_EQ(matrix.compute().as<at::Tensor>().sum().item<int>(), 3 * batches);
  }
  matrix.update(labels, labels);
  doubled.update(labels.fill_(0), labels);
  EXPECT_EQ(matrix.compute().as<at::Tensor>().sum().item<int>(), 12);
}

TEST(SharedParts, CountAShareOnceThatIsMergedThroughSeveralMetrics) {
  const auto pair_of = [](const std::vector<int64_t>& labels) {
    fs::ConfusionMatrix matrix(2);
    matrix.update(whole(labels), whole(labels));
    return std::vector<fs::Metric>{matrix, matrix * 2};
  };
  // Two of the shards are alike, and both count.
  const std::vector shards{pair_of({1, 1}), pair_of({0, 1, 1}), pair_of({1, 1})};
  auto by_shard = pair_of({0});
  for (const auto& shard : shards) {
    for (const size_t i : {0, 1}) by_shard[i].merge(shard[i]);
  }
  auto by_metric = pair_of({0});
  for (const size_t i : {1, 0}) {
    for (const auto& shard : shards) by_metric[i].merge(shard[i].state_dict());
  }
  const at::Tensor right = at::tensor({2L, 0L, 0L, 6L}).view({2, 2});
  EXPECT_TRUE(close(by_shard[0].compute().as<at::Tensor>(), right));
  EXPECT_TRUE(close(by_metric[0].compute().as<at::Tensor>(), right));

  by_shard[1].merge(shards[0][1]);
  by_shard[0].reset();
  by_shard[0].merge(shards[0][0]);
  EXPECT_EQ(by_shard[0].compute().as<at::Tensor>().sum().item<int>(), 2);
}

TEST(Prior, CountsOnceHoweverManyShardsAreMerged) {
  fs::Metric total(
      {.reset =
           [](fs::MetricState& state) {
             state.add("sum", 100);
             state.append("rows", at::tensor({1000.F}));
           },
       .update =
           [](fs::MetricState& state, const fs::MetricInput& batch) {
             state.add("sum", batch.y.sum());
             state.append("rows", batch.y);
           },
       .compute =
           [](const fs::MetricState& state) { return state.at("sum") + state.at("rows").sum(); }});
  for (const float value : {1.F, 2.F, 4.F}) {
    fs::Metric shard = total.clone();
    shard.update(reals({0}), reals({value}));
    total.merge(shard);
  }
  EXPECT_EQ(total.compute().as<double>(), 1100 + 2 * 7);
}

TEST(Sums, KeepSmallTermsBesideLargeOnes) {
  fs::ManhattanDistance distance;
  for (const float error : {16777216.F, 1.F}) distance.update(reals({error}), reals({0}));
  EXPECT_EQ(distance.compute().as<double>(), 16777217);
  const at::Tensor half = reals({60000, 60000}).to(at::kHalf);
  EXPECT_NEAR(number_of(fs::MeanSquaredError(), half, -half), 1.44e10, 1e4);
}

TEST(Moments, DoNotCancelFarFromZero) {
  const at::Tensor far = reals({10000, 10001, 10002});
  EXPECT_NEAR(number_of(fs::PearsonCorrelation(), far, far), 1, 1e-15);
  const at::Tensor farther = far.to(at::kDouble) + 1e9;
  EXPECT_NEAR(number_of(fs::PearsonCorrelation(), farther, -farther), -1, 1e-12);
  EXPECT_NEAR(number_of(fs::R2Score(), farther + 0.5, farther), 1 - 0.75 / 2, 1e-12);
}

TEST(Regression, HasAValueForDegenerateData) {
  const at::Tensor flat = reals({2, 2, 2});
  const at::Tensor rising = reals({0, 1, 2});
  EXPECT_EQ(number_of(fs::R2Score(), flat, flat), 1);
  EXPECT_EQ(number_of(fs::R2Score(), rising, flat), 0);
  EXPECT_EQ(number_of(fs::CanberraMetric(), rising, rising), 0);
  EXPECT_EQ(number_of(fs::MedianAbsoluteError(), rising.unsqueeze(1), flat), 1);
  for (const fs::Metric& metric : std::vector<fs::Metric>{
           fs::PearsonCorrelation(), fs::SpearmanRankCorrelation(), fs::KendallRankCorrelation()}) {
    EXPECT_TRUE(std::isnan(number_of(metric, flat, rising))) << metric.name();
  }
  for (const fs::Metric& metric :
       std::vector<fs::Metric>{fs::MaximumAbsoluteError(), fs::MedianAbsoluteError(), fs::R2Score(),
                               fs::KendallRankCorrelation()}) {
    EXPECT_TRUE(std::isnan(number_of(metric, reals({0, NAN, 1}), rising))) << metric.name();
    EXPECT_FALSE(
        std::isnan(number_of(metric.clone(), reals({0, NAN, 1}), rising, whole({1, 0, 1}))))
        << metric.name();
  }
}

TEST(Distributions, TakeLogitsOfMinusInfinity) {
  const at::Tensor left = reals({0, 0, -INFINITY, -INFINITY}, {1, 4});
  const at::Tensor right = left.flip(1);
  EXPECT_NEAR(number_of(fs::Entropy(), left, left), std::log(2), 1e-6);
  EXPECT_NEAR(number_of(fs::JSDivergence(), left, right), std::log(2), 1e-6);
  EXPECT_EQ(number_of(fs::KLDivergence(), left, right), INFINITY);
}

TEST(Masks, LeaveOutSingleTokensAndLabels) {
  const at::Tensor y_pred = reals({1, 2, 3, 4}, {2, 2});
  const at::Tensor mask = whole({1, 1, 0, 1}).view({2, 2});
  EXPECT_EQ(number_of(fs::MeanAbsoluteError(), y_pred, y_pred * 2, mask), 7.0 / 3);
  EXPECT_EQ(number_of(fs::MeanAbsoluteError({.per_element = false}), y_pred, y_pred * 2, mask),
            3.5);
  const fs::Precision precision(fs::Averaging::none, {.multilabel = true, .ignore_index = 9});
  EXPECT_TRUE(close(
      value_of(precision, at::ones_like(y_pred), whole({1, 1, 9, 0}).view({2, 2})).as<at::Tensor>(),
      at::tensor({1.0, 0.5})));
}

TEST(Text, ReadsTokenNumbersAsItReadsWords) {
  fs::Bleu bleu({.ngram = 2});
  bleu.update(fs::TextBatch<int64_t>{{{1, 2, 3, 4}}, {{{1, 2, 3, 5}}}});
  EXPECT_NEAR(bleu.compute().as<double>(), std::sqrt(3.0 / 4 * 2 / 3), 1e-12);
}

TEST(Frequency, CountsSamplesOverTheTimeSinceReset) {
  const auto start = std::chrono::steady_clock::now();
  fs::Frequency frequency;
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  frequency.update(whole({0, 0, 0}), whole({0, 0, 0}));
  fs::Frequency resumed;
  resumed.load_state_dict(frequency.state_dict());
  resumed.update(7);
  const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
  EXPECT_THAT(resumed.compute().as<double>(),
              ::testing::AllOf(::testing::Ge(10 / passed.count()), ::testing::Le(1000)));
}

TEST(OwnMetric, IsSavedAndMergedWithNoCodeForIt) {
  fs::Metric spread(
      {.name = "Spread",
       .update =
           [](fs::MetricState& state, const fs::MetricInput& batch) {
             state.maximum("high", batch.y_pred.max());
             state.minimum("low", batch.y_pred.min());
           },
       .compute = [](const fs::MetricState& state) { return state.at("high") - state.at("low"); }});
  fs::Metric other = spread.clone();
  spread.update(reals({1, 2}), {});
  other.update(reals({5, 7}), {});
  other.merge(spread.state_dict());
  EXPECT_EQ(other.compute().as<double>(), 6);
  EXPECT_THAT(error_of([&] { other.merge(fs::Accuracy()); }),
              HasSubstr("Spread::merge: expected the state of Spread, got that of Accuracy"));
  EXPECT_EQ(other.compute().as<double>(), 6);
}

TEST(Composition, APartThatIsSharedCountsEachBatchOnce) {
  auto engine = fs::make_engine([] { return std::pair(whole({0, 1, 1}), whole({0, 0, 1})); });
  const fs::ConfusionMatrix cm(2);
  fs::MetricSet{{"cm", cm},
                {"iou", fs::mIoU(cm)},
                {"all", fs::MetricGroup{{"dice", fs::DiceCoefficient(cm)}}}}
      .attach(engine);
  const fs::Dict& metrics = engine.run({.max_epochs = 2, .epoch_length = 2}).metrics;
  EXPECT_TRUE(close(metrics.get<at::Tensor>("cm"), at::tensor({2L, 2L, 0L, 2L}).view({2, 2})));
  EXPECT_EQ(metrics.get<double>("iou"), 0.5);
  EXPECT_TRUE(close(metrics.get<at::Tensor>("dice"), at::full({2}, 2.0 / 3, at::kDouble)));
}

TEST(BadInput, GetsAnErrorThatNamesTheMetric) {
  struct Row {
    fs::Metric metric;
    at::Tensor y_pred, y;
    const char* error;
  };
  const at::Tensor scores = reals({1, 2, 3, 4, 5, 6}, {2, 3});
  const at::Tensor two = reals({0, 1});
  const std::vector<Row> rows{
      {fs::Accuracy(), scores, whole({0, 1, 2}), "Accuracy::update: expected y_pred of shape"},
      {fs::Accuracy(), scores, whole({0, 3}),
       "Accuracy::compute: expected labels from 0 to 2 in y, got 1 other value"},
      {fs::Precision(), scores, whole({-1, 7}),
       "Precision::compute: expected labels from 0 to 2 in y, got 2 other values"},
      {fs::Recall(), reals({-1, 1}), two,
       "Recall::compute: expected probabilities in y_pred (for logits, set .logits = true)"},
      {fs::Fbeta(1), whole({0, 2}), two,
       "Fbeta::compute: expected labels from 0 to 1 in y_pred (for more, set .num_classes)"},
      {fs::ConfusionMatrix(4), scores, two,
       "ConfusionMatrix::update: expected scores for 4 classes"},
      {fs::MultiLabelConfusionMatrix(2), scores, scores,
       "MultiLabelConfusionMatrix::update: expected y_pred and y of one shape [N, 2, ...]"},
      {fs::ROC_AUC(), reals({0, NAN}), two,
       "ROC_AUC::compute: expected scores in y_pred that are not NaN"},
      {fs::RocCurve(), scores, two, "RocCurve::update: expected scores for 2 classes"},
      {fs::SubgroupAccuracyDifference({0, 1}), two, two,
       "SubgroupAccuracyDifference::update: expected an output with groups"},
      {fs::NDCG(), two, two, "NDCG::update: expected y_pred and y of shape [users, items]"},
      {fs::MeanSquaredError(), scores, two,
       "MeanSquaredError::update: expected y_pred and y of one shape, got [2, 3] and [2]"},
      {fs::MeanError(), scores, scores,
       "MeanError::update: expected y_pred and y of shape [N] or [N, 1]"},
      {fs::MeanNormalizedBias(), two, two,
       "MeanNormalizedBias::compute: expected a y that is not 0"},
      {fs::R2Score(), reals({1}), reals({1}),
       "R2Score::compute: expected at least 2 samples, got 1"},
      {fs::HSIC(), scores, scores, "HSIC::compute: expected a batch of at least 4 samples"},
      {fs::Entropy(), two, two, "Entropy::update: expected logits of shape [N, C, ...]"},
      {fs::SilhouetteScore(), scores, two,
       "SilhouetteScore::compute: expected at least 2 clusters and more samples than clusters"},
      {fs::SSIM(1), scores.view({1, 1, 2, 3}), scores.view({1, 1, 2, 3}),
       "SSIM::update: expected images of more than 5 pixels a side"},
      {fs::PSNR(1), two, whole({0, 255}),
       "PSNR::update: expected y_pred and y both real or both whole"},
      {fs::InceptionScore(), scores, two,
       "InceptionScore::compute: expected features that are probabilities"},
      {fs::Perplexity(), scores, whole({0, 3}),
       "Perplexity::compute: expected labels from 0 to 2 in y"},
      {fs::Bleu(), two, two, "Bleu::update: expected an output of type firesteel::TextBatch"},
  };
  for (const Row& row : rows) {
    EXPECT_THAT(error_of([&] { value_of(row.metric, row.y_pred, row.y); }), HasSubstr(row.error));
  }
}

TEST(BadInput, LosesNothingThatWasGathered) {
  fs::CommonObjectDetectionMetrics detection(2);
  const fs::DetectedBoxes found{reals({0, 0, 9, 9}, {1, 4}), reals({1}), whole({1})};
  detection.update(fs::DetectionBatch{{found}, {{found.boxes, found.labels}}});
  EXPECT_THAT(
      error_of([&] {
        detection.update(fs::DetectionBatch{
            {found, found}, {{found.boxes, whole({0})}, {found.boxes, whole({2})}}});
      }),
      HasSubstr("CommonObjectDetectionMetrics::update: expected labels from 0 to 1 in y, got 2"));
  EXPECT_EQ(detection.compute().as<fs::Dict>().get<double>("AP@50"), 1);

  fs::Precision precision(fs::Averaging::micro);
  precision.update(reals({1, 0, 0}, {1, 3}), whole({0}));
  EXPECT_THAT(error_of([&] { precision.update(reals({0, 1}, {1, 2}), whole({0})); }),
              HasSubstr("the number of classes to stay 3, got 2"));
  EXPECT_EQ(precision.compute().as<double>(), 1);
}

TEST(BadOptions, AreRefusedAtOnce) {
  const std::vector<std::pair<std::function<void()>, const char*>> rows{
      {[] { fs::ConfusionMatrix(1); }, "ConfusionMatrix: expected at least 2 classes"},
      {[] { fs::IoU(fs::ConfusionMatrix(3), 255); }, "IoU: expected an ignore_index from 0 to 2"},
      {[] { fs::Fbeta(0); }, "Fbeta: expected a beta above 0"},
      {[] { fs::Precision{fs::Averaging::samples}; }, "Precision: Averaging::samples needs"},
      {[] { fs::ClassificationReport({.labels = {"a", "a"}}); }, "expected 2 distinct labels"},
      {[] { fs::SubgroupAccuracyDifference({1, 1}); }, "expected 2 distinct groups"},
      {[] { fs::HitRate({.top_k = {0}}); }, "HitRate: expected one or more k"},
      {[] { fs::SSIM(1, {.kernel_size = {4}}); }, "SSIM: expected odd kernel sizes"},
      {[] { fs::PSNR(0); }, "PSNR: expected a data_range above 0"},
      {[] { fs::RougeN(-1); }, "RougeN: expected n-grams of at least 1 word"},
  };
  for (const auto& [make, error] : rows) EXPECT_THAT(error_of(make), HasSubstr(error));
}

TEST(Curves, RankTwoColumnsOfLogitsByTheirDifference) {
  const at::Tensor y = whole({1, 1, 0, 0});
  const at::Tensor shifted = reals({10, 11, 0, 1, 5, 4, 20, 19}, {4, 2});
  // In float32 the softmax of each is 1, and in float64 that of the first two.
  const at::Tensor confident = reals({0, 41, 0, 40, 0, 21, 0, 20}, {4, 2});
  const at::Tensor certain = reals({0, 2000, 0, 1900, 0, 1000, 0, 900}, {4, 2});
  const at::Tensor infinite = reals({0, INFINITY, -INFINITY, 0, 0, 1, INFINITY, 0}, {4, 2});
  for (const at::Tensor& logits : {shifted, confident, certain, infinite}) {
    for (const bool declared : {false, true}) {
      EXPECT_EQ(number_of(fs::ROC_AUC(fs::Averaging::macro, {.logits = declared}), logits, y), 1);
      EXPECT_EQ(
          number_of(fs::AveragePrecision(fs::Averaging::macro, {.logits = declared}), logits, y),
          1);
    }
  }
}

TEST(Errors, AreMeansOverElements) {
  const at::Tensor ones = at::ones({2, 3}, device());
  EXPECT_EQ(number_of(fs::MeanSquaredError(), ones, ones * 0), 1);
  EXPECT_EQ(number_of(fs::MeanAbsoluteError(), ones, ones * 0), 1);
  EXPECT_EQ(number_of(fs::RootMeanSquaredError(), ones, ones * 0), 1);
  const fs::ErrorOptions summed{.per_element = false};
  EXPECT_EQ(number_of(fs::MeanSquaredError(summed), ones, ones * 0), 3);
  EXPECT_EQ(number_of(fs::MeanAbsoluteError(summed), ones, ones * 0), 3);
  EXPECT_DOUBLE_EQ(number_of(fs::RootMeanSquaredError(summed), ones, ones * 0), std::sqrt(3));
}

TEST(R2Score, OfAConstantTargetIsZeroInBatchesOfAnySize) {
  for (const double constant : {0.1, 0.7, 1e9 + 0.3}) {
    for (const int64_t batch_size : {1, 3, 7, 20}) {
      fs::R2Score score;
      const at::Tensor all = at::full({20}, constant, at::kDouble);
      for (const at::Tensor& y : all.split(batch_size)) {
        score.update((y + 1).to(device()), y.to(device()));
      }
      EXPECT_EQ(score.compute().as<double>(), 0) << constant << " in batches of " << batch_size;
    }
  }
}

TEST(Perplexity, FindsTheVocabularyInTheLastDimension) {
  for (const int64_t time : {3, 5}) {
    const at::Tensor logits = at::randn({2, time, 5}).to(device());
    const at::Tensor tokens = at::randint(5, {2, time}, at::kLong).to(device());
    const auto expected =
        at::cross_entropy_loss(logits.flatten(0, 1), tokens.flatten()).exp().item<double>();
    EXPECT_NEAR(number_of(fs::Perplexity(-100, -1), logits, tokens), expected, 1e-4);
    EXPECT_NEAR(number_of(fs::Perplexity(-100, 1), logits.transpose(1, 2).contiguous(), tokens),
                expected, 1e-4);
    EXPECT_NEAR(number_of(fs::Perplexity(), logits.transpose(1, 2), tokens), expected, 1e-4);
    if (time != 5) {
      EXPECT_NEAR(number_of(fs::Perplexity(), logits, tokens), expected, 1e-4);
    } else {
      EXPECT_THAT(error_of([&] { number_of(fs::Perplexity(), logits, tokens); }),
                  HasSubstr("give vocabulary_dim"));
    }
  }
}

TEST(CohenKappa, NeedsNoMatrixForManyClasses) {
  constexpr int64_t kClasses = 50'000;
  const at::Tensor y = at::arange(kClasses);
  const at::Tensor half_right = at::where(y % 2 == 0, y, (y + 2) % kClasses);
  const fs::CohenKappa kappa(fs::KappaWeights::none, {.num_classes = kClasses});
  std::optional<fs::testing::MemoryCap> cap;
  if (device().is_cpu()) cap.emplace(size_t{4} << 30);
  const double chance = 1.0 / kClasses;
  EXPECT_NEAR(number_of(kappa, half_right.to(device()), y.to(device())),
              (0.5 - chance) / (1 - chance), 1e-12);
  size_t bytes = 0;
  fs::detail::map_tensors(kappa.state_dict(), [&](const at::Tensor& tensor) {
    bytes += tensor.nbytes();
    return tensor;
  });
  EXPECT_LT(bytes, 2'000'000);
}

}  // namespace

#include "tests/metrics/catalog.h"

#include <torch/torch.h>

#include "firesteel/firesteel.h"

namespace firesteel::testing {
namespace {

using Cases = std::vector<MetricCase>;

// The case is named after the expression that makes it.
#define CASE(kind, ...) \
  MetricCase { #__VA_ARGS__, kind, __VA_ARGS__ }

constexpr auto none = Averaging::none;
constexpr auto micro = Averaging::micro;
constexpr auto macro = Averaging::macro;
constexpr auto weighted = Averaging::weighted;
constexpr auto samples = Averaging::samples;
const ClassificationOptions multilabel{.multilabel = true};
const ClassificationOptions five{.num_classes = 5};
const ClassificationOptions logits{.logits = true};

void add(Cases& cases, Gathers gathers, Cases more) {
  for (MetricCase& item : more) {
    item.gathers = gathers;
    cases.push_back(std::move(item));
  }
}

Cases averaged_cases() {
  Cases cases;
  for (const std::string kind : {"binary", "multiclass", "multilabel"}) {
    const ClassificationOptions options{.multilabel = kind == "multilabel"};
    for (const auto& [name, average] : std::map<std::string, Averaging>{{"none", none},
                                                                        {"micro", micro},
                                                                        {"macro", macro},
                                                                        {"weighted", weighted},
                                                                        {"samples", samples}}) {
      if (average == samples && !options.multilabel) continue;
      cases.push_back({"Precision " + name, kind, Precision(average, options)});
      cases.push_back({"Recall " + name, kind, Recall(average, options)});
      cases.push_back({"Fbeta " + name, kind, Fbeta(2, average, options)});
      if (kind == "binary" && average != macro) continue;
      cases.push_back({"ROC_AUC " + name, kind, ROC_AUC(average)});
      cases.push_back({"AveragePrecision " + name, kind, AveragePrecision(average)});
    }
  }
  return cases;
}

Cases classification_cases() {
  const ConfusionMatrix cm(5);
  return {
      CASE("multiclass", Accuracy()),
      CASE("labels", Accuracy()),
      CASE("pixels", Accuracy()),
      CASE("binary", Accuracy()),
      CASE("binary", Accuracy({.threshold = 0.25})),
      CASE("binary logits", Accuracy(logits)),
      CASE("multilabel", Accuracy(multilabel)),
      CASE("pixels", Accuracy({.ignore_index = 2})),
      CASE("multiclass", TopKCategoricalAccuracy(2)),
      CASE("binary", Precision()),
      CASE("multiclass", Precision()),
      CASE("labels", Precision(macro, five)),
      CASE("binary", Recall()),
      CASE("pixels", Recall()),
      CASE("binary", Fbeta(0.5)),
      CASE("multiclass", Fbeta(0.5)),
      CASE("multiclass", ClassificationReport()),
      CASE("multilabel", ClassificationReport({}, multilabel)),
      CASE("multiclass", MatthewsCorrCoef()),
      CASE("binary", MatthewsCorrCoef()),
      CASE("multiclass", CohenKappa()),
      CASE("multiclass", CohenKappa(KappaWeights::linear)),
      CASE("labels", CohenKappa(KappaWeights::quadratic, five)),
      CASE("multiclass", ConfusionMatrix(5)),
      CASE("pixels", ConfusionMatrix(5)),
      CASE("labels", ConfusionMatrix(5)),
      CASE("binary", ConfusionMatrix(2)),
      CASE("multiclass", ConfusionMatrix(5, Normalize::samples)),
      CASE("multiclass", ConfusionMatrix(5, Normalize::recall)),
      CASE("multiclass", ConfusionMatrix(5, Normalize::precision)),
      CASE("multilabel", MultiLabelConfusionMatrix(3)),
      CASE("multilabel", MultiLabelConfusionMatrix(3, true)),
      CASE("multiclass", cmAccuracy(cm)),
      CASE("multiclass", cmPrecision(cm)),
      CASE("multiclass", cmRecall(cm, false)),
      CASE("pixels", IoU(cm, 0)),
      CASE("multiclass", JaccardIndex(cm)),
      CASE("multiclass", mIoU(cm)),
      CASE("pixels", mIoU(ConfusionMatrix(5, Normalize::recall), 4)),
      CASE("pixels", DiceCoefficient(cm, 2)),
      CASE("multiclass", ROC_AUC(macro, logits)),
      CASE("binary", RocCurve()),
      CASE("binary", PrecisionRecallCurve()),
      CASE("multiclass", MeanAveragePrecision()),
      CASE("multilabel", MeanAveragePrecision({{0.9, 0.2, 0.55}, weighted}, multilabel)),
      CASE("multiclass", SelectionRate()),
      CASE("multilabel", SelectionRate(multilabel)),
      CASE("multiclass", SubgroupMetric(Recall(), {0, 2, 5})),
      CASE("multiclass", SubgroupDifference(Recall(), {0, 1, 2})),
      CASE("multiclass", SubgroupAccuracyDifference({0, 1, 2})),
      CASE("binary", DemographicParityDifference({0, 1, 2})),
      CASE("rankings", HitRate({{3, 1, 9}})),
      CASE("rankings", HitRate({{2}, false})),
      CASE("rankings", NDCG({{3, 1}})),
      CASE("rankings", NDCG({{4, 9}, false, 2, Gain::linear})),
  };
}

Cases numeric_cases() {
  const Loss cross_entropy{torch::nn::CrossEntropyLoss()};
  const auto add_squares = [](const at::Tensor& sum, const at::Tensor& x) {
    return sum + x.square().sum();
  };
  const auto largest_product = [](const at::Tensor& y_pred, const at::Tensor& y) {
    return (y_pred * y).max();
  };
  const auto halve = [](const at::Tensor& images) { return images.slice(1, 0, 2); };
  const Precision p;
  const Recall r;
  return {
      CASE("multiclass", cross_entropy),
      CASE("numbers", CanberraMetric()),
      CASE("numbers", FractionalAbsoluteError()),
      CASE("numbers", FractionalBias()),
      CASE("numbers", GeometricMeanAbsoluteError()),
      CASE("numbers", GeometricMeanRelativeAbsoluteError()),
      CASE("numbers", KendallRankCorrelation()),
      CASE("numbers", KendallRankCorrelation(KendallVariant::c)),
      CASE("numbers", ManhattanDistance()),
      CASE("numbers", MaximumAbsoluteError()),
      CASE("numbers", MeanAbsoluteRelativeError()),
      CASE("numbers", MeanError()),
      CASE("numbers", MeanNormalizedBias()),
      CASE("numbers", MedianAbsoluteError()),
      CASE("numbers", MedianAbsolutePercentageError()),
      CASE("numbers", MedianRelativeAbsoluteError()),
      CASE("numbers", PearsonCorrelation()),
      CASE("numbers", R2Score()),
      CASE("numbers", SpearmanRankCorrelation()),
      CASE("numbers", WaveHedgesDistance()),
      CASE("numbers", MeanAbsoluteError()),
      CASE("vectors", MeanAbsoluteError()),
      CASE("vectors", MeanSquaredError()),
      CASE("vectors", MeanAbsoluteError({.per_element = false})),
      CASE("vectors", MeanSquaredError({.per_element = false})),
      CASE("vectors", RootMeanSquaredError({.per_element = false})),
      CASE("vectors", RootMeanSquaredError()),
      CASE("vectors", MeanPairwiseDistance()),
      CASE("vectors", MeanPairwiseDistance(3)),
      CASE("logit maps", CosineSimilarity()),
      CASE("vectors", Entropy()),
      CASE("logit maps", Entropy()),
      CASE("logit maps", MutualInformation()),
      CASE("vectors", KLDivergence()),
      CASE("logit maps", JSDivergence()),
      CASE("points", SilhouetteScore()),
      CASE("points", SilhouetteScore(Distance::manhattan)),
      CASE("points", SilhouetteScore(Distance::cosine)),
      CASE("points", DaviesBouldinScore()),
      CASE("points", CalinskiHarabaszScore()),
      CASE("images", PSNR(2)),
      CASE("images", SSIM(1)),
      CASE("images", SSIM(2, {.kernel_size = {3, 7}, .sigma = {1, 2}, .k1 = 0.02})),
      CASE("images", SSIM(1, {.kernel_size = {5}, .gaussian = false})),
      CASE("volumes", SSIM(1, {.kernel_size = {3}})),
      CASE("vectors", FID()),
      CASE("vectors", FID(halve)),
      CASE("probabilities", InceptionScore()),
      CASE("pixels", Perplexity()),
      CASE("pixels", Perplexity(0)),
      CASE("positive", Average()),
      CASE("positive", GeometricAverage()),
      CASE("positive", VariableAccumulation(add_squares)),
      CASE("vectors", EpochMetric(largest_product)),
      CASE("multiclass", (2 * p * r / (p + r + 0.5)).mean()),
      CASE("multiclass", (1 - p.pow(2) / 4 - 3 / (r - 2))[-1]),
      CASE("multiclass", MetricGroup({{"p", p}, {"r", r}})),
  };
}

Cases host_cases() {
  const Loss cross_entropy{torch::nn::CrossEntropyLoss()};
  Cases cases{
      CASE("multiclass", SubgroupMetric(cross_entropy, {0, 1, 5})),
      CASE("sentences", RougeN(2)),
      CASE("sentences", RougeL({.best_reference = true, .alpha = 0.5})),
      CASE("sentences", Rouge()),
      CASE("transcripts", CharacterErrorRate()),
      CASE("boxes", ObjectDetectionAvgPrecisionRecall({.num_classes = 4})),
      CASE("boxes",
           ObjectDetectionAvgPrecisionRecall({4, {0.3, 0.6}, {0.1, 0.5}, 2, AreaRange::medium})),
      CASE("boxes", CommonObjectDetectionMetrics(4)),
  };
  for (const auto& [name, smooth] :
       std::map<std::string, BleuSmoothing>{{"no_smooth", BleuSmoothing::none},
                                            {"smooth1", BleuSmoothing::smooth1},
                                            {"smooth2", BleuSmoothing::smooth2},
                                            {"nltk_smooth2", BleuSmoothing::nltk_smooth2}}) {
    cases.push_back({"Bleu macro " + name, "sentences", Bleu({.ngram = 3, .smooth = smooth})});
    cases.push_back({"Bleu micro " + name, "sentences", Bleu({.smooth = smooth, .corpus = true})});
  }
  return cases;
}

Cases all_cases() {
  Cases cases = averaged_cases();
  add(cases, Gathers::on_device, classification_cases());
  add(cases, Gathers::on_device, numeric_cases());
  add(cases, Gathers::on_host, host_cases());
  add(cases, Gathers::by_batch,
      {
          CASE("vectors", MaximumMeanDiscrepancy(2)),
          CASE("dependent", HSIC()),
          CASE("dependent", HSIC({1, 2})),
          CASE("multiclass", RunningAverage(Accuracy(), {.alpha = 0.7})),
      });
  return cases;
}

}  // namespace

const Cases& metric_catalog() {
  static const Cases cases = all_cases();
  return cases;
}

}  // namespace firesteel::testing

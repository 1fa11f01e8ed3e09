// Which way each of the library's metrics is better. One that is missing has no direction: a bias
// is best at 0, and an entropy or a dependence is wanted high by some and low by others.

#include <algorithm>

#include "firesteel/metrics/node.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kHigherIsBetter[]{"Accuracy",
                                             "AveragePrecision",
                                             "CalinskiHarabaszScore",
                                             "ClassificationReport",
                                             "CohenKappa",
                                             "CommonObjectDetectionMetrics",
                                             "CosineSimilarity",
                                             "DiceCoefficient",
                                             "Fbeta",
                                             "Frequency",
                                             "HitRate",
                                             "InceptionScore",
                                             "IoU",
                                             "JaccardIndex",
                                             "KendallRankCorrelation",
                                             "MatthewsCorrCoef",
                                             "MeanAveragePrecision",
                                             "NDCG",
                                             "ObjectDetectionAvgPrecisionRecall",
                                             "PSNR",
                                             "PearsonCorrelation",
                                             "Precision",
                                             "R2Score",
                                             "ROC_AUC",
                                             "Recall",
                                             "Bleu",
                                             "Rouge",
                                             "RougeL",
                                             "RougeN",
                                             "SSIM",
                                             "SilhouetteScore",
                                             "SpearmanRankCorrelation",
                                             "TopKCategoricalAccuracy",
                                             "cmAccuracy",
                                             "cmPrecision",
                                             "cmRecall",
                                             "mIoU"};

constexpr std::string_view kLowerIsBetter[]{"CanberraMetric",
                                            "CharacterErrorRate",
                                            "DaviesBouldinScore",
                                            "DemographicParityDifference",
                                            "FID",
                                            "FractionalAbsoluteError",
                                            "GeometricMeanAbsoluteError",
                                            "GeometricMeanRelativeAbsoluteError",
                                            "JSDivergence",
                                            "KLDivergence",
                                            "Loss",
                                            "ManhattanDistance",
                                            "MaximumAbsoluteError",
                                            "MaximumMeanDiscrepancy",
                                            "MeanAbsoluteError",
                                            "MeanAbsoluteRelativeError",
                                            "MeanPairwiseDistance",
                                            "MeanSquaredError",
                                            "MedianAbsoluteError",
                                            "MedianAbsolutePercentageError",
                                            "MedianRelativeAbsoluteError",
                                            "ModelLoss",
                                            "Perplexity",
                                            "RootMeanSquaredError",
                                            "SubgroupAccuracyDifference",
                                            "SubgroupDifference",
                                            "WaveHedgesDistance"};

}  // namespace

std::optional<Goal> goal_of_builtin(std::string_view name) {
  if (std::ranges::count(kHigherIsBetter, name) > 0) return Goal::maximize;
  if (std::ranges::count(kLowerIsBetter, name) > 0) return Goal::minimize;
  return std::nullopt;
}

}  // namespace firesteel::detail

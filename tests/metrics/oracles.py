"""What each metric of catalog.cpp should give, by Ignite, scikit-learn, SciPy and torchmetrics.

An oracle takes the samples, `d`, with float64 or int64 arrays `d.y_pred`, `d.y` and `d.groups`.
"""

import math
import sys
import types
from functools import partial
from unittest import mock

import ignite.metrics as im
import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats
import sklearn.metrics as sk
import torch
import torchmetrics.functional as tm
from ignite.engine import Engine

BATCH_SIZE = 8
FIVE = range(5)


def ignite(make, batch=lambda y_pred, y: (y_pred, y)):
    def oracle(d):
        y_pred, y = (
            torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in (d.y_pred, d.y)
        )
        engine = Engine(lambda _, i: batch(y_pred[i : i + BATCH_SIZE], y[i : i + BATCH_SIZE]))
        make().attach(engine, "value")
        return engine.run(range(0, len(y), BATCH_SIZE)).metrics["value"]

    return oracle


def predicted(d, threshold=0.5):
    if d.kind == "labels":
        return d.y_pred
    if d.kind == "binary logits":
        return (scipy.special.expit(d.y_pred[:, 0]) > threshold).astype(int)
    if d.kind in ("binary", "multilabel"):
        return (d.y_pred > threshold).astype(int)
    return d.y_pred.argmax(1).ravel()


def actual(d):
    return d.y if d.kind == "multilabel" else d.y.ravel()


def on_labels(function, **options):
    return lambda d: function(actual(d), predicted(d), **options)


def averaged(function, average):
    def oracle(d):
        every = {"binary": range(2), "multilabel": None}.get(d.kind, FIVE)
        kind = "binary" if average == "default" and d.kind == "binary" else average
        kind = None if kind in ("default", "none") else kind
        labels = None if kind else every
        return function(actual(d), predicted(d), average=kind, labels=labels, zero_division=0)

    return oracle


def softmax(logits):
    """The sums are exact, so that rounding does not part equal probabilities."""
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / [[math.fsum(row)] for row in powers]


def ranked(d):
    """Multiclass scores outside [0, 1] are logits."""
    are_logits = d.kind == "multiclass" and (d.y_pred.min() < 0 or d.y_pred.max() > 1)
    return softmax(d.y_pred) if are_logits else d.y_pred


def on_ranked(oracle):
    return lambda d: oracle(types.SimpleNamespace(kind=d.kind, y_pred=ranked(d), y=d.y))


def on_scores(function, average, prepare=ranked):
    def oracle(d):
        y = np.eye(5, dtype=int)[d.y] if d.kind == "multiclass" else d.y
        return function(y, prepare(d), average=None if average == "none" else average)

    return oracle


def report(d):
    options = {"output_dict": True, "zero_division": 0}
    rows = sk.classification_report(actual(d), predicted(d), **options)
    absent = {"precision": 0, "recall": 0, "f1-score": 0, "support": 0}
    names = [*map(str, range(d.y_pred.shape[1])), "macro avg", "weighted avg"]
    return {name: rows.get(name, absent) for name in names}


def subset(d, keep):
    return types.SimpleNamespace(kind=d.kind, y_pred=d.y_pred[keep], y=d.y[keep])


def by_group(oracle, groups):
    return lambda d: {str(g): oracle(subset(d, d.groups == g)) for g in groups}


def group_gap(oracle):
    return lambda d: np.ptp(list(by_group(oracle, range(3))(d).values()), axis=0).max()


def selection_rate(d):
    if d.kind == "multilabel":
        return predicted(d).mean(0)
    return np.bincount(predicted(d), minlength=2 if d.kind == "binary" else 5) / len(d.y)


def hit_rate(top_k, ignore_zero_hits):
    def oracle(d):
        # The later of two equal scores ranks first, as in scikit-learn's top-k accuracy.
        scores = torch.from_numpy(d.y_pred + 1e-9 * np.arange(d.y.shape[1]))
        users = [
            (s.argsort().argsort() + 1.0, torch.from_numpy(y > 0))
            for s, y in zip(scores, d.y, strict=True)
        ]
        users = [(s, y) for s, y in users if y.any() or not ignore_zero_hits]
        return [
            np.mean([tm.retrieval_hit_rate(s, y, top_k=k).item() for s, y in users]) for k in top_k
        ]

    return oracle


def ndcg(top_k, gains, ignore_zero_hits):
    def oracle(d):
        keep = d.y.any(1) | (not ignore_zero_hits)
        return [sk.ndcg_score(gains(d.y[keep]), d.y_pred[keep], k=k) for k in top_k]

    return oracle


def frechet(x, y):
    a, b = np.cov(x.T), np.cov(y.T)
    return np.square(x.mean(0) - y.mean(0)).sum() + np.trace(
        a + b - 2 * scipy.linalg.sqrtm(a @ b).real
    )


def inception_score(d):
    return np.exp(scipy.stats.entropy(d.y_pred, d.y_pred.mean(0, keepdims=True), axis=1).mean())


def perplexity(ignore_index):
    def oracle(d):
        logits = torch.from_numpy(d.y_pred).flatten(2).transpose(1, 2).contiguous()
        return tm.text.perplexity(logits, torch.from_numpy(d.y).flatten(1), ignore_index)

    return oracle


def provide_box_areas():
    """Ignite's detection metrics take two formulas from torchvision, which is not installed."""

    def box_area(boxes):
        return (boxes[:, 2:] - boxes[:, :2]).prod(1)

    def box_inter_union(a, b):
        sides = torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])
        shared = sides.clamp_min(0).prod(2)
        return shared, box_area(a)[:, None] + box_area(b) - shared

    module = types.SimpleNamespace(box_area=box_area, _box_inter_union=box_inter_union)
    return {name: module for name in ("torchvision", "torchvision.ops", "torchvision.ops.boxes")}


def detection(make):
    def image(fields):
        tensors = {name: torch.tensor(value, dtype=torch.float64) for name, value in fields.items()}
        return tensors | {"bbox": tensors["bbox"].view(-1, 4), "labels": tensors["labels"].long()}

    def oracle(d):
        with mock.patch.dict(sys.modules, provide_box_areas()):
            metric = make()
            metric.update(([image(x) for x in d.y_pred], [image(x) for x in d.y]))
            return metric.compute()

    return oracle


accuracy = on_labels(sk.accuracy_score)
precision = averaged(sk.precision_score, "default")
recall = averaged(sk.recall_score, "default")
cross_entropy = ignite(lambda: im.Loss(torch.nn.CrossEntropyLoss()))
ap_ar = im.ObjectDetectionAvgPrecisionRecall


def confusion(normalize=None, labels=FIVE):
    return on_labels(sk.confusion_matrix, labels=labels, normalize=normalize)


def first_only(y_pred, _):
    return y_pred


CLASSIFICATION = {
    "Accuracy()": accuracy,
    "Accuracy({.threshold = 0.25})": lambda d: sk.accuracy_score(d.y, predicted(d, 0.25)),
    "Accuracy(logits)": accuracy,
    "Accuracy(multilabel)": accuracy,
    "Accuracy({.ignore_index = 2})": lambda d: sk.accuracy_score(
        actual(d), predicted(d), sample_weight=actual(d) != 2
    ),
    "TopKCategoricalAccuracy(2)": lambda d: sk.top_k_accuracy_score(d.y, d.y_pred, labels=FIVE),
    "Precision()": precision,
    "Precision(macro, five)": averaged(sk.precision_score, "macro"),
    "Recall()": recall,
    "Fbeta(0.5)": lambda d: sk.fbeta_score(
        d.y, predicted(d), beta=0.5, average="binary" if d.kind == "binary" else "macro"
    ),
    "ClassificationReport()": report,
    "ClassificationReport({}, multilabel)": report,
    "MatthewsCorrCoef()": on_labels(sk.matthews_corrcoef),
    "CohenKappa()": on_labels(sk.cohen_kappa_score),
    "CohenKappa(KappaWeights::linear)": on_labels(sk.cohen_kappa_score, weights="linear"),
    "CohenKappa(KappaWeights::quadratic, five)": on_labels(
        sk.cohen_kappa_score, weights="quadratic"
    ),
    "ConfusionMatrix(5)": confusion(),
    "ConfusionMatrix(2)": confusion(labels=range(2)),
    "ConfusionMatrix(5, Normalize::samples)": confusion("all"),
    "ConfusionMatrix(5, Normalize::recall)": confusion("true"),
    "ConfusionMatrix(5, Normalize::precision)": confusion("pred"),
    "MultiLabelConfusionMatrix(3)": on_labels(sk.multilabel_confusion_matrix),
    "MultiLabelConfusionMatrix(3, true)": ignite(
        lambda: im.MultiLabelConfusionMatrix(3, normalized=True), lambda p, y: ((p > 0.5).long(), y)
    ),
    "cmAccuracy(cm)": accuracy,
    "cmPrecision(cm)": averaged(sk.precision_score, "macro"),
    "cmRecall(cm, false)": recall,
    "IoU(cm, 0)": ignite(lambda: im.IoU(im.ConfusionMatrix(5), 0)),
    "JaccardIndex(cm)": averaged(sk.jaccard_score, "none"),
    "mIoU(cm)": averaged(sk.jaccard_score, "macro"),
    "mIoU(ConfusionMatrix(5, Normalize::recall), 4)": ignite(
        lambda: im.mIoU(im.ConfusionMatrix(5), 4)
    ),
    "DiceCoefficient(cm, 2)": ignite(lambda: im.DiceCoefficient(im.ConfusionMatrix(5), 2)),
    "ROC_AUC(macro, logits)": on_scores(sk.roc_auc_score, "macro", lambda d: softmax(d.y_pred)),
    "RocCurve()": lambda d: sk.roc_curve(d.y, d.y_pred),
    "PrecisionRecallCurve()": lambda d: sk.precision_recall_curve(d.y, d.y_pred),
    "MeanAveragePrecision()": on_ranked(ignite(im.MeanAveragePrecision)),
    "MeanAveragePrecision({{0.9, 0.2, 0.55}, weighted}, multilabel)": ignite(
        lambda: im.MeanAveragePrecision([0.9, 0.2, 0.55], "weighted", is_multilabel=True)
    ),
    "SelectionRate()": selection_rate,
    "SelectionRate(multilabel)": selection_rate,
    "SubgroupMetric(Recall(), {0, 2, 5})": by_group(recall, [0, 2]),
    "SubgroupMetric(cross_entropy, {0, 1, 5})": by_group(cross_entropy, [0, 1]),
    "SubgroupDifference(Recall(), {0, 1, 2})": group_gap(recall),
    "SubgroupAccuracyDifference({0, 1, 2})": group_gap(accuracy),
    "DemographicParityDifference({0, 1, 2})": group_gap(selection_rate),
    "HitRate({{3, 1, 9}})": hit_rate([3, 1, 9], True),
    "HitRate({{2}, false})": hit_rate([2], False),
    "NDCG({{3, 1}})": ndcg([3, 1], lambda y: 2**y - 1, True),
    "NDCG({{4, 9}, false, 2, Gain::linear})": ndcg([4, 9], lambda y: y * (y >= 2), False),
} | {
    f"{name} {average}": kind(function, average)
    for average in ("none", "micro", "macro", "weighted", "samples")
    for name, kind, function in (
        ("Precision", averaged, sk.precision_score),
        ("Recall", averaged, sk.recall_score),
        ("Fbeta", averaged, partial(sk.fbeta_score, beta=2)),
        ("ROC_AUC", on_scores, sk.roc_auc_score),
        ("AveragePrecision", on_scores, sk.average_precision_score),
    )
}

# Those with the same name and defaults in Ignite.
AS_IN_IGNITE = {
    f"{name}()": ignite(getattr(module, name))
    for module, names in (
        (
            im.regression,
            """CanberraMetric FractionalAbsoluteError FractionalBias GeometricMeanAbsoluteError
            GeometricMeanRelativeAbsoluteError ManhattanDistance MaximumAbsoluteError
            MeanAbsoluteRelativeError MeanError MeanNormalizedBias MedianAbsoluteError
            MedianAbsolutePercentageError MedianRelativeAbsoluteError WaveHedgesDistance""",
        ),
        (
            im,
            """MeanPairwiseDistance CosineSimilarity Entropy MutualInformation KLDivergence
            JSDivergence HSIC Rouge""",
        ),
    )
    for name in names.split()
}

NUMERIC = {
    "cross_entropy": cross_entropy,
    "KendallRankCorrelation()": lambda d: scipy.stats.kendalltau(d.y_pred, d.y).statistic,
    "KendallRankCorrelation(KendallVariant::c)": lambda d: (
        scipy.stats.kendalltau(d.y_pred, d.y, variant="c").statistic
    ),
    "PearsonCorrelation()": lambda d: scipy.stats.pearsonr(d.y_pred, d.y).statistic,
    "SpearmanRankCorrelation()": lambda d: scipy.stats.spearmanr(d.y_pred, d.y).statistic,
    "R2Score()": lambda d: sk.r2_score(d.y, d.y_pred),
    "MeanAbsoluteError()": lambda d: sk.mean_absolute_error(d.y, d.y_pred),
    "MeanSquaredError()": lambda d: sk.mean_squared_error(d.y, d.y_pred),
    "RootMeanSquaredError()": lambda d: sk.root_mean_squared_error(d.y.ravel(), d.y_pred.ravel()),
    "MeanAbsoluteError({.per_element = false})": ignite(im.MeanAbsoluteError),
    "MeanSquaredError({.per_element = false})": ignite(im.MeanSquaredError),
    "RootMeanSquaredError({.per_element = false})": ignite(im.RootMeanSquaredError),
    "MeanPairwiseDistance(3)": ignite(lambda: im.MeanPairwiseDistance(3)),
    "MaximumMeanDiscrepancy(2)": ignite(lambda: im.MaximumMeanDiscrepancy(2)),
    "HSIC({1, 2})": ignite(lambda: im.HSIC(1, 2)),
    "SilhouetteScore()": lambda d: sk.silhouette_score(d.y_pred, d.y),
    "SilhouetteScore(Distance::manhattan)": lambda d: sk.silhouette_score(
        d.y_pred, d.y, metric="manhattan"
    ),
    "SilhouetteScore(Distance::cosine)": lambda d: sk.silhouette_score(
        d.y_pred, d.y, metric="cosine"
    ),
    "DaviesBouldinScore()": lambda d: sk.davies_bouldin_score(d.y_pred, d.y),
    "CalinskiHarabaszScore()": lambda d: sk.calinski_harabasz_score(d.y_pred, d.y),
    "Average()": ignite(im.Average, first_only),
    "GeometricAverage()": ignite(im.GeometricAverage, first_only),
    "VariableAccumulation(add_squares)": ignite(
        lambda: im.VariableAccumulation(lambda total, x: total + x.square().sum()), first_only
    ),
    "EpochMetric(largest_product)": ignite(lambda: im.EpochMetric(lambda p, y: (p * y).max())),
    "RunningAverage(Accuracy(), {.alpha = 0.7})": ignite(
        lambda: im.RunningAverage(im.Accuracy(), alpha=0.7)
    ),
    "(2 * p * r / (p + r + 0.5)).mean()": lambda d: np.mean(
        2 * precision(d) * recall(d) / (precision(d) + recall(d) + 0.5)
    ),
    "(1 - p.pow(2) / 4 - 3 / (r - 2))[-1]": lambda d: (
        1 - precision(d) ** 2 / 4 - 3 / (recall(d) - 2)
    )[-1],
    'MetricGroup({{"p", p}, {"r", r}})': lambda d: {"p": precision(d), "r": recall(d)},
}

VISION = {
    "PSNR(2)": ignite(lambda: im.PSNR(2)),
    "SSIM(1)": ignite(lambda: im.SSIM(1)),
    "SSIM(2, {.kernel_size = {3, 7}, .sigma = {1, 2}, .k1 = 0.02})": ignite(
        lambda: im.SSIM(2, (3, 7), (1.0, 2.0), k1=0.02)
    ),
    "SSIM(1, {.kernel_size = {5}, .gaussian = false})": ignite(
        lambda: im.SSIM(1, 5, gaussian=False)
    ),
    "SSIM(1, {.kernel_size = {3}})": ignite(lambda: im.SSIM(1, 3, ndims=3)),
    "FID()": lambda d: frechet(d.y_pred, d.y),
    "FID(halve)": lambda d: frechet(d.y_pred[:, :2], d.y[:, :2]),
    "InceptionScore()": inception_score,
    "ObjectDetectionAvgPrecisionRecall({.num_classes = 4})": detection(
        lambda: ap_ar(num_classes=4)
    ),
    "ObjectDetectionAvgPrecisionRecall({4, {0.3, 0.6}, {0.1, 0.5}, 2, AreaRange::medium})": (
        detection(lambda: ap_ar([0.3, 0.6], [0.1, 0.5], 4, 2, "medium"))
    ),
    "CommonObjectDetectionMetrics(4)": detection(lambda: im.CommonObjectDetectionMetrics(4)),
}

TEXT = {
    "Perplexity()": perplexity(-100),
    "Perplexity(0)": perplexity(0),
    "CharacterErrorRate()": lambda d: tm.text.char_error_rate(d.y_pred, d.y),
    "RougeN(2)": ignite(lambda: im.RougeN(2)),
    "RougeL({.best_reference = true, .alpha = 0.5})": ignite(lambda: im.RougeL("best", 0.5)),
} | {
    f"Bleu {average} {smooth}": ignite(partial(im.Bleu, ngram, smooth, average=average))
    for average, ngram in (("macro", 3), ("micro", 4))
    for smooth in ("no_smooth", "smooth1", "smooth2", "nltk_smooth2")
}

ORACLES = CLASSIFICATION | AS_IN_IGNITE | NUMERIC | VISION | TEXT

#include "tests/metrics/samples.h"

#include <numeric>

#include "firesteel/data/random.h"
#include "firesteel/devices/device.h"
#include "firesteel/metrics/text/language.h"
#include "firesteel/metrics/text/overlap.h"
#include "firesteel/metrics/vision/detection.h"

namespace firesteel::testing {
namespace {

using Rows = std::vector<int64_t>;
using Sets = std::vector<SampleSet>;

SampleSet tensors(std::string variant, const at::Tensor& y_pred, const at::Tensor& y) {
  const at::Tensor groups = at::randint(3, {kSamples}, at::kLong);
  const auto feed = [=](Metric& metric, const Rows& rows, const at::Tensor& mask) {
    const auto pick = [&](const at::Tensor& all) {
      return all.index_select(0, at::tensor(rows, at::kLong)).to(device());
    };
    const at::Tensor picked = pick(y_pred);
    metric.update(MetricInput{picked, pick(y), mask.defined() ? mask.to(device()) : mask,
                              pick(groups), picked});
  };
  return {std::move(variant), json_of(Dict{{"y_pred", y_pred}, {"y", y}, {"groups", groups}}),
          feed};
}

template <class Batch>
SampleSet objects(std::string variant, const Batch& all, nlohmann::json json) {
  const auto feed = [all](Metric& metric, const Rows& rows, const at::Tensor& /*mask*/) {
    Batch batch;
    for (const int64_t row : rows) {
      batch.y_pred.push_back(all.y_pred[row]);
      batch.y.push_back(all.y[row]);
    }
    metric.update(batch);
  };
  return {std::move(variant), std::move(json), feed};
}

Rows shape(Rows rest) {
  rest.insert(rest.begin(), kSamples);
  return rest;
}

at::Tensor normal(const Rows& rest = {}) { return at::randn(shape(rest)); }
at::Tensor uniform(const Rows& rest = {}) { return at::rand(shape(rest)); }
at::Tensor below(int64_t bound, const Rows& rest = {}) {
  return at::randint(bound, shape(rest), at::kLong);
}
at::Tensor coarse(const Rows& rest = {}) { return below(5, rest) / 4.0; }

Sets multiclass() {
  // Class 1 is never predicted, class 2 is never true, and class 3 is neither.
  const at::Tensor holes = normal({5}).index_fill(1, at::tensor({1L, 3L}), -9);
  return {tensors("random", normal({5}), at::randperm(kSamples) % 5),
          tensors("ties", coarse({5}), at::randperm(kSamples) % 5),
          tensors("absent classes", holes, at::tensor({0L, 1L, 4L}).take(below(3)))};
}

Sets numbers() {
  const at::Tensor y = uniform() + 0.5;
  return {tensors("random", y + normal() * 0.1, y), tensors("both signs", normal(), normal()),
          tensors("ties", coarse() + 1.125, coarse() + 1),
          tensors("far from 0", normal() + 10000, normal() + 10000)};
}

Sets sentences() {
  Random random(1);
  const auto text = [&](int64_t least, int64_t most) {
    TextBatch<> all;
    const auto sentence = [&] {
      std::vector<std::string> words(least + random.below(most - least + 1));
      for (auto& word : words) word = std::string(2, static_cast<char>('a' + random.below(3)));
      return words;
    };
    for (int64_t i = 0; i < kSamples; ++i) {
      all.y_pred.push_back(sentence());
      std::ranges::generate(all.y.emplace_back(1 + random.below(3)), sentence);
    }
    return objects(least > 0 ? "random" : "short and empty", all,
                   {{"y_pred", all.y_pred}, {"y", all.y}});
  };
  return {text(6, 14), text(0, 4)};
}

Sets transcripts() {
  Random random(2);
  TranscriptBatch all;
  for (int64_t i = 0; i < 2 * kSamples; ++i) {
    std::string& text = (i % 2 == 0 ? all.y_pred : all.y).emplace_back();
    for (int64_t left = random.below(8); left > 0; --left)
      text += std::array{"a", " ", "é", "è", "語", "🙂"}[random.below(6)];
  }
  return {objects("random", all, {{"y_pred", all.y_pred}, {"y", all.y}})};
}

SampleSet boxes(std::string variant, double largest, double score_step) {
  DetectionBatch all;
  Value::List y_pred;
  Value::List y;
  for (int64_t image = 0; image < kSamples; ++image) {
    const int64_t count = image % 6;
    const at::Tensor corner = at::rand({count, 2}) * 60;
    const at::Tensor real =
        at::cat({corner, corner + 16 + at::rand({count, 1}) * largest}, 1).round();
    const at::Tensor labels = at::randint(3, {count}, at::kLong);
    const at::Tensor crowd = at::rand({count}) < 0.15;
    // Near each true box, several detections; and some that are near none.
    const int64_t copies = image % 4 * 2;
    const at::Tensor stray = at::tensor({5.F, 5.F, 40.F, 50.F}).repeat({image % 3, 1});
    const at::Tensor found =
        at::cat({real.repeat({copies, 1}) + at::randint(-6, 7, {count * copies, 4}), stray});
    const at::Tensor found_labels =
        at::cat({labels.repeat(copies), at::randint(4, {image % 3}, at::kLong)});
    const at::Tensor scores = (at::rand({found.size(0)}) / score_step).round() * score_step;
    all.y_pred.push_back({found.to(device()), scores.to(device()), found_labels.to(device())});
    all.y.push_back({real.to(device()), labels.to(device()), crowd.to(device())});
    y_pred.emplace_back(Dict{{"bbox", found}, {"scores", scores}, {"labels", found_labels}});
    y.emplace_back(Dict{{"bbox", real}, {"labels", labels}, {"iscrowd", crowd}});
  }
  return objects(std::move(variant), all, json_of(Dict{{"y_pred", y_pred}, {"y", y}}));
}

Sets pictures(const Rows& rest) {
  const at::Tensor y = uniform(rest);
  return {tensors("random", y + normal(rest) * 0.1, y), tensors("equal", y, y)};
}

Sets make_sets(const std::string& kind) {
  at::manual_seed(7);
  if (kind == "multiclass") return multiclass();
  if (kind == "probabilities")
    return {tensors("random", normal({5}).softmax(1), at::randperm(kSamples) % 5)};
  if (kind == "labels")
    return {tensors("random", below(5), below(5)), tensors("one class", below(1), below(1))};
  if (kind == "pixels") return {tensors("random", normal({5, 3, 2}), below(5, {3, 2}))};
  if (kind == "binary") {
    return {tensors("random", uniform(), below(2)), tensors("ties", coarse(), below(2)),
            tensors("no positives", uniform(), below(1))};
  }
  if (kind == "binary logits") return {tensors("random", normal({1}), below(2))};
  if (kind == "multilabel") {
    return {tensors("random", uniform({3}), below(2, {3})),
            tensors("ties", coarse({3}), below(2, {3})),
            tensors("absent label", uniform({3}).index_fill(1, at::tensor({1L}), 0),
                    below(2, {3}).index_fill(1, at::tensor({1L}), 0))};
  }
  if (kind == "numbers") return numbers();
  if (kind == "positive") return {tensors("random", uniform({3}) + 0.1, uniform({3}))};
  if (kind == "vectors")
    return {tensors("random", normal({4}), normal({4}) + 1),
            tensors("large", normal({4}) * 5, normal({4}) * 5)};
  if (kind == "dependent") {
    const at::Tensor x = normal({2});
    return {tensors("random", x, x.roll(1, 1) + normal({2}) * 0.1)};
  }
  if (kind == "logit maps") return {tensors("random", normal({4, 3}), normal({4, 3}))};
  if (kind == "points") {
    return {tensors("random", normal({3}), below(4) * 10 - 10),
            tensors("lone sample", normal({3}), below(2).index_fill(0, at::tensor({5L}), 7))};
  }
  if (kind == "rankings") {
    const at::Tensor relevance = below(4, {7}) * (uniform({7}) < 0.25);
    return {tensors("random", normal({7}), relevance), tensors("ties", coarse({7}), relevance)};
  }
  if (kind == "images") return pictures({2, 9, 12});
  if (kind == "volumes") return pictures({1, 4, 5, 6});
  if (kind == "sentences") return sentences();
  if (kind == "transcripts") return transcripts();
  if (kind == "boxes")
    return {boxes("random", 130, 1e-6), boxes("ties and no large box", 40, 0.25)};
  throw std::invalid_argument("no samples of the kind " + kind);
}

}  // namespace

const Sets& samples_of(const std::string& kind) {
  static auto& made = *new std::map<std::string, Sets>;  // Its tensors may outlive the XLA runtime.
  if (!made.contains(kind)) made[kind] = make_sets(kind);
  return made[kind];
}

Rows rows_between(int64_t first, int64_t end) {
  Rows rows(end - first);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

void feed_all(Metric& metric, const SampleSet& samples) {
  for (int64_t first = 0; first < kSamples; first += kBatchSize) {
    samples.feed(metric, rows_between(first, first + kBatchSize), {});
    sync(device());
  }
}

nlohmann::json json_of(const Value& value) {
  nlohmann::json json = nlohmann::json::array();
  if (value.kind() == Value::Kind::dict) {
    json = nlohmann::json::object();
    for (const auto& [name, item] : value.as<Dict>()) json[name] = json_of(item);
  } else if (value.kind() == Value::Kind::list) {
    for (const Value& item : value.as<Value::List>()) json.push_back(json_of(item));
  } else if (value.kind() == Value::Kind::tensor) {
    const auto& tensor = value.as<at::Tensor>();
    if (tensor.dim() > 0) return json_of(tensor.unbind());
    return tensor.is_floating_point() ? json_of(tensor.item<double>())
                                      : json_of(tensor.item<int64_t>());
  } else if (value.kind() == Value::Kind::integer) {
    json = value.as<int64_t>();
  } else if (const auto number = value.as<double>(); std::isfinite(number)) {
    json = number;
  } else {
    json = std::to_string(number);
  }
  return json;
}

}  // namespace firesteel::testing

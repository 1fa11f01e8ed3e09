#include "cli/train/objective.h"

namespace firesteel::cli::train {
namespace {

using Shape = std::vector<int64_t>;

constexpr int64_t kMostClassesInMatrix = 100;

bool takes_classes(const std::string& loss) { return loss == "cross_entropy" || loss == "nll"; }

Shape without(const at::Tensor& tensor, int64_t dimension) {
  Shape shape = tensor.sizes().vec();
  shape.erase(shape.begin() + dimension);
  return shape;
}

// [N, 1] and [N] hold the same.
bool are_alike(Shape a, Shape b) {
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

bool takes_tokens(const Model& model) {
  return std::ranges::any_of(model.features(), [](const ExportedTensor& input) {
    return input.sizes.size() == 2 && (input.dtype == at::kLong || input.dtype == at::kInt);
  });
}

bool is_close(const at::Tensor& a, const at::Tensor& b) {
  return at::allclose(a.to(at::kFloat), b.to(at::kFloat), /*rtol=*/1e-2);
}

std::string shape_text(const at::Tensor& batch) {
  std::string text = "[batch";
  for (const int64_t size : batch.sizes().slice(1)) text += c10::str(", ", size);
  return text + "]";
}

}  // namespace

Objective Objective::outside(const Flags& flags, const Model& model, const at::Tensor& prediction,
                             const at::Tensor& target, bool is_text) {
  Objective made{.name = flags.loss, .label_smoothing = flags.label_smoothing};
  made.is_per_sample = target.numel() == target.size(0);
  const auto reject_shapes = [&](const char* wanted, const char* advice) {
    reject("--loss ", flags.loss, " needs ", wanted, ", but the model's '", model.prediction->name,
           "' has the shape ", shape_text(prediction), " and the target ", shape_text(target),
           advice);
  };
  if (!prediction.is_floating_point()) {
    reject("--loss needs a prediction of reals, and '", model.prediction->name, "' has the type ",
           prediction.scalar_type(), "; choose another with --output");
  }
  if (!takes_classes(flags.loss)) {
    made.kind = wants_numbers(flags, model)            ? Kind::numbers
                : flags.loss == "binary_cross_entropy" ? Kind::probabilities
                                                       : Kind::logits;
    if (!are_alike(prediction.sizes().vec(), target.sizes().vec())) {
      reject_shapes("a target for each number that is predicted",
                    made.is_per_sample ? "; for classes, give --loss cross_entropy" : "");
    }
    return made;
  }
  if (prediction.numel() == prediction.size(0)) {
    reject_shapes("a score for each class",
                  "; for one score, give --loss binary_cross_entropy_with_logits");
  }
  const auto fits = [&](int64_t dimension) {
    return target.is_floating_point()
               ? target.sizes() == prediction.sizes()
               : are_alike(without(prediction, dimension), target.sizes().vec());
  };
  const int64_t last = prediction.dim() - 1;
  if (last < 1 || (!fits(1) && !fits(last))) {
    reject_shapes("a class for each row of scores, or for cross_entropy its probabilities", "");
  }
  made.kind = Kind::classes;
  const bool is_sequence = is_text || (last == 2 && takes_tokens(model)) ||
                           (last > 1 && !model.prediction->sizes[1].is_fixed());
  made.has_classes_last = last > 1 && fits(last) && (!fits(1) || is_sequence);
  if (last > 1 && fits(1) && fits(last) && !is_sequence) {
    say("the classes are taken to be in dimension 1 of ", shape_text(prediction),
        ", as in PyTorch; if they are in the last, transpose the model's output");
  }
  made.classes = prediction.size(made.has_classes_last ? last : 1);
  made.is_per_sample = last == 1;
  made.predicts_tokens = last == 2 && takes_tokens(model) && !target.is_floating_point();
  return made;
}

Objective Objective::inside(const Model& model, const SupervisedOutput& seen) {
  Objective made;
  const at::Tensor& prediction = seen.y_pred;
  const at::Tensor& y = seen.y;
  if (!prediction.defined() || !y.defined() || y.dim() == 0 || !prediction.is_floating_point()) {
    return made;
  }
  made.is_per_sample = y.numel() == y.size(0);
  if (!y.is_floating_point()) {
    if (prediction.dim() < 2 || prediction.size(1) < 2) return made;
    if (!are_alike(without(prediction, 1), y.sizes().vec())) return made;
    made.kind = Kind::classes;
    made.classes = prediction.size(1);
    made.is_per_sample = prediction.dim() == 2;
    made.predicts_tokens = prediction.dim() == 3 && takes_tokens(model);
  } else if (are_alike(prediction.sizes().vec(), y.sizes().vec()) && seen.loss.defined()) {
    const at::Tensor a = prediction.to(at::kFloat);
    const at::Tensor b = y.to(at::kFloat).reshape_as(a);
    if (is_close(at::binary_cross_entropy_with_logits(a, b), seen.loss)) made.kind = Kind::logits;
    for (const at::Tensor& error : {at::mse_loss(a, b), at::l1_loss(a, b), at::huber_loss(a, b)}) {
      if (is_close(error, seen.loss)) made.kind = Kind::numbers;
    }
  }
  return made;
}

void Objective::check(const at::Tensor& prediction, const at::Tensor& target) const {
  const auto is_share = [](const at::Tensor& values) {
    return !values.lt(0).logical_or(values.gt(1)).any().item<bool>();
  };
  if (kind == Kind::classes && !target.is_floating_point()) {
    const at::Tensor labels = target.masked_fill(target.eq(kIgnoredLabel), 0);
    if (labels.min().item<int64_t>() < 0 || labels.max().item<int64_t>() >= classes) {
      throw Error(c10::str("it predicts ", classes, " classes, so a label is from 0 to ",
                           classes - 1, ", or -100 for none"));
    }
  } else if (kind != Kind::numbers && !is_share(target)) {
    throw Error(c10::str("--loss ", name, " needs targets from 0 to 1"));
  }
  if (kind == Kind::probabilities && !is_share(prediction)) {
    throw Error("it predicts no probability; give --loss binary_cross_entropy_with_logits");
  }
  if (name == "nll" && prediction.gt(1e-3).any().item<bool>()) {
    throw Error("it predicts no logarithm of a probability; give --loss cross_entropy");
  }
}

std::pair<at::Tensor, at::Tensor> Objective::aligned(at::Tensor prediction,
                                                     at::Tensor target) const {
  if (prediction.element_size() < 4) prediction = prediction.to(at::kFloat);
  if (has_classes_last) prediction = prediction.flatten(0, -2);
  const bool is_label = kind == Kind::classes && !target.is_floating_point();
  target = is_label ? target.reshape(without(prediction, 1))
                    : target.reshape_as(prediction).to(prediction.scalar_type());
  return {prediction, target};
}

at::Tensor Objective::loss(const at::Tensor& prediction, const at::Tensor& target) const {
  const auto [y_pred, y] = aligned(prediction, target);
  if (name == "cross_entropy") {
    return at::cross_entropy_loss(y_pred, y, {}, at::Reduction::Mean, kIgnoredLabel,
                                  label_smoothing);
  }
  if (name == "nll") return at::nll_loss_nd(y_pred, y);
  if (name == "mse") return at::mse_loss(y_pred, y);
  if (name == "l1") return at::l1_loss(y_pred, y);
  if (name == "huber") return at::huber_loss(y_pred, y);
  if (kind == Kind::logits) return at::binary_cross_entropy_with_logits(y_pred, y);
  const Autocast in_float32(y_pred.device(), AmpMode::off);  // Autocast refuses this loss.
  return at::binary_cross_entropy(y_pred, y);
}

MetricSet Objective::metrics(bool for_training, int64_t samples) const {
  MetricSet all;
  const auto transform = [kind = kind, is_last = has_classes_last](const SupervisedOutput& output) {
    const auto [y_pred, y] =
        Objective{.kind = kind, .has_classes_last = is_last}.aligned(output.y_pred, output.y);
    if (kind == Kind::classes) return std::pair(y_pred, y.is_floating_point() ? y.argmax(1) : y);
    if (kind == Kind::numbers) return std::pair(y_pred.flatten(), y.flatten());
    const at::Tensor says_yes = y_pred.gt(kind == Kind::logits ? 0 : 0.5);
    return std::pair(says_yes.flatten().to(at::kLong), y.ge(0.5).flatten().to(at::kLong));
  };
  const auto add = [&](const char* key, const Metric& metric) {
    all.add(key, metric.with_transform(transform));
  };
  if (name.empty()) {
    all.add("loss", Loss(ModelLoss(own_loss)));
  } else {
    all.add("loss", Loss(std::bind_front(&Objective::loss, *this)));
  }
  if (kind == Kind::numbers) {
    add("mae", MeanAbsoluteError());
    if (for_training) return all;
    add("rmse", RootMeanSquaredError());
    if (is_per_sample && samples > 1) add("r2", R2Score());
  } else if (kind == Kind::classes) {
    if (for_training && !is_per_sample) return all;
    const ClassificationOptions labels{.ignore_index = kIgnoredLabel};
    add("accuracy", Accuracy(labels));
    if (for_training) return all;
    if (predicts_tokens) add("perplexity", Perplexity(kIgnoredLabel, 1));
    if (!predicts_tokens && classes <= kMostClassesInMatrix) {
      add("f1", Fbeta(1, Averaging::macro, labels));
      add("confusion_matrix", ConfusionMatrix(classes, Normalize::none, labels));
    }
  } else if (kind != Kind::unknown) {
    add("accuracy", Accuracy());
    if (!for_training) add("f1", Fbeta(1));
  }
  return all;
}

bool wants_numbers(const Flags& flags, const Model& model) {
  if (flags.loss.empty()) return model.labels && c10::isFloatingType(model.labels->dtype);
  return among(flags.loss, {"mse", "l1", "huber"});
}

c10::ScalarType target_type(const Flags& flags, const Model& model, at::IntArrayRef shape) {
  const bool has_probabilities = flags.loss == "cross_entropy" && shape.size() > 1 &&
                                 shape.size() == model.prediction->sizes.size() && shape[1] != 1 &&
                                 shape.back() != 1;
  if (takes_classes(flags.loss) && !has_probabilities) return at::kLong;
  return model.prediction->dtype == at::kDouble ? at::kDouble : at::kFloat;
}

at::Tensor shaped_as(const at::Tensor& tensor, const ExportedTensor& input) {
  const int64_t more = tensor.dim() - std::ssize(input.sizes);
  if (input.sizes.empty()) return tensor;
  if (more == -1 && input.sizes.back().max == 1) return tensor.unsqueeze(-1);
  return more == 1 ? tensor.squeeze(-1) : tensor;
}

}  // namespace firesteel::cli::train

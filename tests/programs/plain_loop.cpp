#include "tests/programs/plain_loop.h"

#include <ATen/autocast_mode.h>

#include <cmath>
#include <numbers>

#include "firesteel/data/tensor_loader.h"
#include "tests/programs/ingredients.h"

namespace firesteel::testing {
namespace {

namespace F = torch::nn::functional;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A loader's batches in its pass of that number, from 0.
std::vector<Samples> batches_of(const Samples& all, const TensorLoaderOptions& options, int pass) {
  const at::Tensor rows = at::arange(all.x.size(0));
  TensorLoader order(rows, rows, options);
  for (int earlier = 0; earlier < pass; ++earlier) order.begin();
  std::vector<Samples> batches;
  for (const auto& batch : order)
    batches.push_back({all.x.index_select(0, batch.data), all.y.index_select(0, batch.data)});
  return batches;
}

// A batch's loss is `sum / count`.
struct BatchLoss {
  BatchLoss(const Program& program, const at::Tensor& y_pred, const at::Tensor& y) {
    if (!program.has_classes()) {
      sum = (y_pred - y.reshape_as(y_pred)).square().sum();
      count = static_cast<double>(y.numel());
      return;
    }
    const at::Tensor weights = class_weights(program);
    sum = F::cross_entropy(y_pred, y,
                           F::CrossEntropyFuncOptions().weight(weights).reduction(torch::kSum));
    const at::Tensor labels = y.masked_select(y >= 0);
    count = weights.defined() ? weights.index_select(0, labels).sum().item<double>()
                              : static_cast<double>(labels.numel());
  }

  at::Tensor sum;
  double count;
};

// The metrics of some batches, which are computed as those of one.
struct Tally {
  std::vector<at::Tensor> predictions, targets;

  void add(const at::Tensor& y_pred, const at::Tensor& y) {
    predictions.push_back(y_pred.detach());
    targets.push_back(y);
  }
};

// An optimizer over float32 copies of the weights, and the window of batches for its next step.
class PlainLearner {
 public:
  PlainLearner(const Learner& learner, const std::vector<at::Tensor>& parameters)
      : learner_(learner), unscheduled_{learner.rate} {
    const std::vector<at::Tensor> copies = adopt(parameters);
    optimizer_ = with_optimizer_type(learner, [&]<class Optimizer>(const auto& options) {
      return std::shared_ptr<torch::optim::Optimizer>(new Optimizer(copies, options));
    });
  }

  void add_group(const std::vector<at::Tensor>& parameters) {
    const std::vector<at::Tensor> copies = adopt(parameters);
    unscheduled_.push_back(kThawedRate);
    // LibTorch's Adagrad makes state only in its constructor, so the group gets an optimizer.
    Learner thawed = learner_;
    thawed.rate = kThawedRate;
    late_optimizer_ = with_optimizer_type(thawed, [&]<class Optimizer>(const auto& options) {
      return std::shared_ptr<torch::optim::Optimizer>(new Optimizer(copies, options));
    });
  }

  void halve_rates() {
    for (double& rate : unscheduled_) rate /= 2;
  }

  void add(const BatchLoss& loss, bool overflows) {
    std::vector<at::Tensor> inputs;
    std::ranges::copy_if(weights_, std::back_inserter(inputs), &at::Tensor::requires_grad);
    const auto gradients = torch::autograd::grad({loss.sum}, inputs);
    auto gradient = gradients.begin();
    for (size_t i = 0; i < weights_.size(); ++i) {
      if (!weights_[i].requires_grad()) continue;
      at::Tensor& sum = copies_[i].mutable_grad();
      const at::Tensor wide = (gradient++)->to(copies_[i].dtype());
      sum = sum.defined() ? sum + wide : wide.clone();
    }
    count_ += loss.count;
    overflowed_ |= overflows && loss.count > 0;
    ++batches_;
  }

  bool is_full() const { return batches_ == learner_.accumulation; }
  bool has_tail() const { return batches_ > 0 && !learner_.carries_tail; }

  // Returns whether it took a step. A window with no label takes none. A lone batch with no label
  // steps with its gradient of 0, as it does in any LibTorch loop.
  bool close_window(bool is_sum, int64_t epoch) {
    const bool steps = !overflowed_ && (count_ > 0 || learner_.accumulation == 1);
    if (steps) step(is_sum || count_ == 0 ? 1 : count_, epoch);
    for (const at::Tensor& copy : copies_) copy.mutable_grad().reset();
    count_ = 0;
    batches_ = 0;
    overflowed_ = false;
    return steps;
  }

  double rate(int64_t epoch) const { return unscheduled_[0] * schedule(epoch); }

 private:
  std::vector<at::Tensor> adopt(const std::vector<at::Tensor>& parameters) {
    std::vector<at::Tensor> copies;
    for (const at::Tensor& weight : parameters) {
      if (std::ranges::any_of(weights_, [&](const auto& known) { return known.is_same(weight); }))
        continue;
      const auto type = weight.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
      weights_.push_back(weight);
      copies.push_back(copies_.emplace_back(weight.detach().to(type).clone().requires_grad_()));
    }
    return copies;
  }

  double schedule(int64_t epoch) const {
    switch (learner_.schedule) {
      case Schedule::warmup_cosine: {
        if (steps_ < kWarmupSteps) return double(steps_ + 1) / (kWarmupSteps + 1);
        const double done = double(steps_ - kWarmupSteps) / (kCosineSteps - kWarmupSteps);
        return (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2;
      }
      case Schedule::halved_in_steps:
        return std::pow(0.5, std::floor(double(steps_) / kStepsToHalve));
      case Schedule::decayed_by_epoch:
        return std::pow(kDecayByEpoch, epoch - 1);
      default:
        return 1;
    }
  }

  void step(double count, int64_t epoch) {
    const at::NoGradGuard no_grad;
    for (const at::Tensor& copy : copies_) {
      if (copy.grad().defined()) copy.grad().div_(count);
    }
    if (learner_.max_norm > 0) torch::nn::utils::clip_grad_norm_(copies_, learner_.max_norm);
    if (learner_.max_value > 0) torch::nn::utils::clip_grad_value_(copies_, learner_.max_value);
    for (size_t group = 0; group < unscheduled_.size(); ++group) {
      torch::optim::Optimizer& optimizer = group == 0 ? *optimizer_ : *late_optimizer_;
      optimizer.param_groups()[0].options().set_lr(unscheduled_[group] * schedule(epoch));
      optimizer.step();
    }
    for (size_t i = 0; i < weights_.size(); ++i) weights_[i].copy_(copies_[i]);
    ++steps_;
  }

  Learner learner_;
  std::vector<double> unscheduled_;
  std::vector<at::Tensor> weights_, copies_;
  std::shared_ptr<torch::optim::Optimizer> optimizer_, late_optimizer_;
  double count_ = 0;
  int64_t batches_ = 0;
  int64_t steps_ = 0;
  bool overflowed_ = false;
};

class PlainLoop {
 public:
  explicit PlainLoop(const Program& program)
      : p_(program),
        model_(p_, p_.seed, at::kCPU),
        average_(p_, p_.seed, at::kCPU),
        probe_(make_probe(p_.seed, at::kCPU)),
        probe_optimizer_(probe_->parameters(), torch::optim::SGDOptions(0.05).momentum(0.5)),
        data_(Samples::for_training(p_, 0)) {
    for (size_t i = 0; i < p_.learners.size(); ++i)
      learners_.emplace_back(p_.learners[i], model_.parameters_for(p_, i));
    for (const auto& item : model_.named_parameters())
      exact_average_[item.key()] = item.value().detach().to(at::kDouble).clone();
    average_.eval();
  }

  PlainResult run() {
    torch::manual_seed(p_.seed);
    while (!has_stopped_ && (p_.max_iters > 0 ? iteration_ < p_.max_iters : epoch_ < p_.epochs))
      run_epoch();
    Numbers& values = result_.values;
    values.set("iteration", static_cast<double>(iteration_));
    values.set("model", model_);
    if (p_.has_average) values.set("average", average_);
    if (p_.trains_probe) values.set("probe", *probe_);
    // In thousandths, so that rounding does not hide a difference.
    for (size_t i = 0; i < learners_.size(); ++i)
      values.set(c10::str("rate ", i), 1000 * learners_[i].rate(epoch_));
    return result_;
  }

 private:
  std::vector<Samples> next_pass() {
    return batches_of(data_,
                      {.batch_size = p_.batch_size,
                       .shuffle = p_.shuffles,
                       .drop_last = p_.drops_last,
                       .seed = p_.seed},
                      passes_++);
  }

  void run_epoch() {
    if (p_.epochs_per_rollout > 0)
      data_ = Samples::for_training(p_, epoch_ / p_.epochs_per_rollout);
    if (++epoch_ == p_.sets_data_in_epoch) {
      data_ = Samples::for_training(p_, 1);
      passes_ = 0;
    }
    if (epoch_ == p_.thaws_in_epoch) {
      for (at::Tensor& parameter : model_.first->parameters()) parameter.requires_grad_(true);
      learners_[0].add_group(model_.first->parameters());
    }
    Tally tally;
    for (const Samples& batch : next_pass()) {
      if (++iteration_ != p_.skips_bad_batch_at) {
        train_on(batch, tally);
        if (iteration_ == p_.halves_rates_after)
          std::ranges::for_each(learners_, &PlainLearner::halve_rates);
        if (p_.evaluates_every > 0 && iteration_ % p_.evaluates_every == 0) evaluate();
        if (has_stopped_) return;
        if (iteration_ == p_.ends_epoch_after) break;
      }
      if (iteration_ == p_.max_iters) break;
    }
    for (PlainLearner& learner : learners_) {
      if (learner.has_tail()) close_window(learner);
    }
    record(c10::str("epoch ", epoch_), tally);
    if (p_.has_running_loss)
      result_.values.set(c10::str("epoch ", epoch_, "/running"), shown_loss_);
    if (p_.trains_probe) train_probe();
    if (p_.evaluates && p_.evaluates_every == 0) evaluate();
  }

  at::Tensor forward_in_precision(const at::Tensor& x) {
    const bool is_half = p_.precision == Precision::fp16_autocast;
    at::autocast::set_autocast_dtype(at::kCPU, is_half ? at::kHalf : at::kBFloat16);
    at::autocast::set_autocast_enabled(at::kCPU,
                                       is_half || p_.precision == Precision::bf16_autocast);
    at::Tensor y_pred = model_.forward(x);
    at::autocast::set_autocast_enabled(at::kCPU, false);
    at::autocast::set_autocast_dtype(at::kCPU, at::kBFloat16);
    at::autocast::clear_cache();
    return y_pred;
  }

  double value_of(const BatchLoss& loss) const {
    return loss.sum.item<double>() / (p_.task == Task::summed ? 1 : loss.count);
  }

  void train_on(const Samples& batch, Tally& tally) {
    at::Tensor y_pred;
    for (PlainLearner& learner : learners_) {
      y_pred = forward_in_precision(batch.x);
      const BatchLoss loss(p_, y_pred, batch.y);
      learner.add(loss, iteration_ == p_.overflows_at);
      if (learner.is_full()) close_window(learner);
      shown_loss_ = value_of(loss);
    }
    tally.add(y_pred, batch.y);
    if (std::isnan(shown_loss_)) return;
    running_loss_ = std::lerp(shown_loss_, running_loss_.value_or(shown_loss_), kRunningAlpha);
    shown_loss_ = *running_loss_;
  }

  void close_window(PlainLearner& learner) {
    if (!learner.close_window(p_.task == Task::summed, epoch_)) return;
    const at::NoGradGuard no_grad;
    for (const auto& item : model_.named_parameters()) {
      at::Tensor& exact = exact_average_[item.key()];
      exact.lerp_(item.value().to(at::kDouble), kAverageMomentum);
      average_.named_parameters()[item.key()].copy_(exact);
    }
    for (const auto& item : model_.named_buffers())
      average_.named_buffers()[item.key()].copy_(item.value());
  }

  void train_probe() {
    for (const Samples& batch :
         batches_of(Samples::for_probe(), {.batch_size = 2, .shuffle = true, .seed = 1},
                    static_cast<int>(epoch_ - 1))) {
      probe_optimizer_.zero_grad();
      F::mse_loss(probe_(batch.x), batch.y).backward();
      probe_optimizer_.step();
    }
  }

  // Returns the loss.
  double record(const std::string& name, const Tally& tally) {
    if (tally.targets.empty()) {
      result_.is_decisive = false;
      return 0;
    }
    const at::Tensor y_pred = at::cat(tally.predictions);
    const at::Tensor y = at::cat(tally.targets);
    const BatchLoss loss(p_, y_pred, y);
    result_.is_decisive &= loss.count > 0;
    result_.values.set(name + "/loss", value_of(loss));
    if (p_.has_second_metric() && p_.has_classes()) {
      const at::Tensor top = std::get<0>(y_pred.topk(2));
      result_.is_decisive &=
          (top.select(1, 0) - top.select(1, 1)).min().item<double>() > p_.rounding();
      result_.values.set(name + "/second", y_pred.argmax(1).eq(y).to(at::kDouble).mean());
    } else if (p_.has_second_metric()) {
      result_.values.set(name + "/second", (y_pred - y).abs().mean());
    }
    return value_of(loss);
  }

  bool is_below(double score, double bar) {
    result_.is_decisive &= std::abs(score - bar) > p_.rounding() * (1 + score) / 2;
    return score < bar;
  }

  void evaluate() {
    const at::NoGradGuard no_grad;
    model_.eval();
    Tally tally;
    for (const Samples& batch :
         p_.evaluates_training_data ? next_pass() : std::vector{Samples::for_validation(p_)}) {
      tally.add((p_.evaluates_average ? average_ : model_).forward(batch.x), batch.y);
    }
    model_.train();
    const double score = record(c10::str("evaluation after ", iteration_), tally);

    if (p_.has_plateau && is_below(score, plateau_best_ * (1 - p_.plateau_threshold))) {
      plateau_best_ = score;
    } else if (p_.has_plateau) {
      learners_[0].halve_rates();
    }
    if (p_.patience > 0) {
      stalled_ = is_below(score, best_ - p_.min_delta) ? 0 : stalled_ + 1;
      has_stopped_ = stalled_ >= p_.patience;
    }
    if (p_.keeps_best && is_below(score, best_)) result_.values.set("best", model_);
    best_ = std::min(best_, score);
  }

  const Program& p_;
  Network model_, average_;
  std::map<std::string, at::Tensor> exact_average_;
  std::vector<PlainLearner> learners_;
  torch::nn::Linear probe_;
  torch::optim::SGD probe_optimizer_;
  Samples data_;
  int passes_ = 0;
  int64_t iteration_ = 0;
  int64_t epoch_ = 0;
  std::optional<double> running_loss_;
  double shown_loss_ = 0;
  double plateau_best_ = kInfinity;
  double best_ = kInfinity;
  int64_t stalled_ = 0;
  bool has_stopped_ = false;
  PlainResult result_;
};

}  // namespace

PlainResult run_plain_loop(const Program& program) { return PlainLoop(program).run(); }

}  // namespace firesteel::testing

#include "firesteel/handlers/lr_finder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "firesteel/checkpoint/random_state.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/engine/trial.h"
#include "firesteel/graph/watch/tensor_watch.h"
#include "firesteel/handlers/schedulers/schedule.h"
#include "firesteel/handlers/terminate_on_nan.h"

namespace firesteel {
namespace {

constexpr const char* kFinder = "FastaiLRFinder";
constexpr int64_t kLongestWindow = 4096;

// All that a sweep changes, as it was before.
class BeforeSweep {
 public:
  BeforeSweep(EngineBase& trainer, const OptimizerRef& optimizer, SavedObjects objects)
      : trainer_(trainer), objects_(std::move(objects)), parameters_(parameters_of(*optimizer)) {
    const Dict engine = trainer.state_dict();
    if (!engine.get<Dict>("tracked").contains("optimizer"))
      objects_.emplace_back("the swept optimizer", optimizer);
    detail::check_objects(kFinder, objects_);
    saved_ = detail::host_snapshot({{"engine", engine},
                                    {"objects", detail::state_of_objects(objects_)},
                                    {"random", random_state_dict()}});
    for (const at::Tensor& parameter : parameters_)
      gradients_.push_back(std::exchange(parameter.mutable_grad(), {}));
    for (const auto& group : optimizer->param_groups()) rates_.push_back(group.options().get_lr());
  }

  const std::vector<double>& rates() const { return rates_; }

  void restore() const {
    trainer_.load_state_dict(saved_.get<Dict>("engine"));
    detail::load_objects(objects_, saved_.get<Dict>("objects"));
    load_random_state_dict(saved_.get<Dict>("random"));
    for (size_t i = 0; i < parameters_.size(); ++i) parameters_[i].mutable_grad() = gradients_[i];
  }

 private:
  EngineBase& trainer_;
  SavedObjects objects_;
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> gradients_;
  std::vector<double> rates_;
  Dict saved_;
};

void set_rates(torch::optim::Optimizer& optimizer, const std::vector<double>& rates) {
  auto& groups = optimizer.param_groups();
  if (groups.size() != rates.size()) {
    detail::fail(kFinder, "expected an optimizer of ", rates.size(),
                 " parameter groups, got one of ", groups.size());
  }
  for (size_t i = 0; i < rates.size(); ++i) groups[i].options().set_lr(rates[i]);
}

// The first that is not 0, or else 0.
double leading_rate(const std::vector<double>& rates) {
  const auto found = std::ranges::find_if(rates, [](double rate) { return rate != 0; });
  return found != rates.end() ? *found : 0;
}

std::vector<double> rates_at(const LRFinderOptions& options, std::vector<double> rates,
                             int64_t step) {
  const double progress = static_cast<double>(step) / static_cast<double>(options.num_iter - 1);
  const double lead = leading_rate(rates);
  const double start = options.start_lr.value_or(lead);
  const double now = options.linear ? std::lerp(start, options.end_lr, progress)
                                    : start * std::pow(options.end_lr / start, progress);
  for (double& rate : rates) rate = lead != 0 ? now * (rate / lead) : now;
  return rates;
}

// The mean of the output's loss over the ranks that have one.
std::optional<double> loss_in(const EngineBase& trainer, const detail::ValueReader& read) {
  const Value output = read(trainer);
  const bool is_named = output.kind() == Value::Kind::dict && output.as<Dict>().contains("loss");
  double sum = output.is_null()
                   ? 0
                   : (is_named ? output.as<Dict>().at("loss") : output).as<double>("the loss");
  double count = output.is_null() ? 0 : 1;
  if (trainer.is_shared()) {
    sum = distributed::all_reduce(sum);
    count = distributed::all_reduce(count);
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

FastaiLRFinder::FastaiLRFinder(LRFinderOptions options) : options_(std::move(options)) {
  detail::require_at_least(kFinder, "a num_iter", options_.num_iter, 2);
  detail::require_at_least(kFinder, "a diverge_th", options_.diverge_th, 1);
  if (!(options_.smooth_f >= 0 && options_.smooth_f < 1))
    detail::fail(kFinder, "expected a smooth_f in [0, 1), got ", options_.smooth_f);
}

void FastaiLRFinder::sweep(EngineBase& trainer, const OptimizerRef& optimizer,
                           const std::optional<AnyStateful>& order, const detail::ValueReader& loss,
                           const std::function<void(const RunOptions&)>& run) {
  if (trainer.is_running())
    detail::fail(kFinder, "expected a trainer that is not in the middle of a run");
  std::vector<double> given;
  for (const auto& group : optimizer->param_groups()) given.push_back(group.options().get_lr());
  if (const double start = options_.start_lr.value_or(leading_rate(given));
      !(start < options_.end_lr && (start > 0 || (options_.linear && start == 0)))) {
    detail::fail(kFinder, "expected a start_lr above 0 and below the end_lr of ", options_.end_lr,
                 ", got ", start);
  }
  SavedObjects objects = options_.objects;
  if (order) objects.emplace_back("the swept data", *order);
  const BeforeSweep before(trainer, optimizer, std::move(objects));
  results_.clear();
  bool diverged = false;
  const detail::StorageSet restored = detail::storages_in(trainer.state_dict());
  detail::TensorWatch changes(
      [&](const at::Tensor& tensor) { return !restored.contains(detail::storage_id(tensor)); });
  const auto rates = [&] { return rates_at(options_, before.rates(), std::ssize(results_)); };
  std::vector<double> losses;  // Of the open window.
  int64_t without_loss = 0;
  bool has_stepped = false;
  const auto note = [&] {
    if (trainer.last_event() == events::iteration_completed) {
      const std::optional<double> now = loss_in(trainer, loss);
      if (now) losses.push_back(*now);
      without_loss = now ? 0 : without_loss + 1;
      if (without_loss == kLongestWindow)
        detail::fail(kFinder, "expected a loss, got none in ", kLongestWindow, " iterations");
    }
    if (losses.empty() || diverged || std::ssize(results_) == options_.num_iter) return;
    const std::vector<at::Tensor> parameters = parameters_of(*optimizer);
    const double mean =
        std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
    has_stepped |= std::ranges::any_of(
        parameters, [&](const at::Tensor& one) { return changes.has_written(one); });
    const bool is_open =
        std::ranges::any_of(parameters, [](const at::Tensor& one) { return one.grad().defined(); });
    if (!std::exchange(has_stepped, false) && is_open && std::isfinite(mean)) {
      if (std::ssize(losses) == kLongestWindow)
        detail::fail(kFinder, "the optimizer took no step in ", kLongestWindow, " iterations");
      return;
    }
    changes.mark();
    losses.clear();
    diverged = record(rates(), mean);
    if (diverged || std::ssize(results_) == options_.num_iter) trainer.terminate();
  };
  const auto stepped = [&] {
    has_stepped |= trainer.event_optimizer() == nullptr || trainer.event_optimizer() == &*optimizer;
  };
  // Last, so that they overrule any scheduler.
  const HandlerOptions last{kFinder, Order::last};
  std::array handlers{
      trainer.on(
          events::iteration_started, [&] { set_rates(*optimizer, rates()); }, last),
      trainer.on(events::optimizer_stepped, stepped, last),
      trainer.on(events::iteration_completed | events::epoch_completed, note, last)};
  std::exception_ptr failure;
  try {
    const detail::TrialScope trial;
    run({.max_iters = options_.num_iter * kLongestWindow, .restart = true});
  } catch (...) {
    failure = std::current_exception();
  }
  changes.stop();
  changes.undo();
  for (HandlerHandle& handler : handlers) handler.remove();
  before.restore();
  set_rates(*optimizer, before.rates());
  if (failure) std::rethrow_exception(failure);
  if (!diverged)
    detail::warn(kFinder, ": the loss never diverged; raise end_lr to see where it does");
}

Value FastaiLRFinder::labelled_loss(const SupervisedOutput& output) {
  const bool is_nan = output.loss.defined() && std::isnan(output.loss.item<double>());
  return is_nan && detail::loss_if_labelled(output).item<double>() == 0 ? Value() : output.loss;
}

bool FastaiLRFinder::record(std::vector<double> lrs, double loss) {
  if (!results_.empty() && options_.smooth_f > 0)
    loss = std::lerp(results_.back().loss, loss, options_.smooth_f);
  results_.push_back({std::move(lrs), loss});
  const double lowest = std::ranges::min_element(results_, {}, &Point::loss)->loss;
  return !std::isfinite(loss) || loss - lowest > (options_.diverge_th - 1) * std::abs(lowest);
}

const FastaiLRFinder::Point& FastaiLRFinder::steepest() const {
  constexpr const char* kWhere = "FastaiLRFinder::lr_suggestion";
  if (results_.empty()) detail::fail(kWhere, "there has been no sweep; call run first");
  const auto lowest = std::ranges::min_element(results_, {}, &Point::loss);
  if (lowest - results_.begin() < 2) {
    detail::fail(kWhere,
                 "expected the loss to fall for 3 iterations, but it was lowest at iteration ",
                 lowest - results_.begin() + 1, "; lower start_lr");
  }
  const auto slope = [](auto point) { return point[1].loss - point[-1].loss; };
  auto best = results_.begin() + 1;
  for (auto point = best; point < lowest; ++point) {
    if (slope(point) < slope(best)) best = point;
  }
  return *best;
}

void FastaiLRFinder::apply_suggested_lr(torch::optim::Optimizer& optimizer) const {
  set_rates(optimizer, steepest().lrs);
}

}  // namespace firesteel

#include "firesteel/handlers/lr_finder.h"

#include <algorithm>
#include <cmath>

#include "firesteel/checkpoint/random_state.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/handlers/checkpoint/trial.h"
#include "firesteel/handlers/schedulers/schedule.h"

namespace firesteel {
namespace {

constexpr const char* kFinder = "FastaiLRFinder";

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

std::vector<double> rates_at(const LRFinderOptions& options, std::vector<double> rates,
                             int64_t iteration) {
  const double progress =
      static_cast<double>(iteration - 1) / static_cast<double>(options.num_iter - 1);
  for (double& rate : rates) {
    const double start = options.start_lr.value_or(rate);
    rate = options.linear ? std::lerp(start, options.end_lr, progress)
                          : start * std::pow(options.end_lr / start, progress);
  }
  return rates;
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
  for (const auto& group : optimizer->param_groups()) {
    const double start = options_.start_lr.value_or(group.options().get_lr());
    if (!(start < options_.end_lr && (start > 0 || (options_.linear && start == 0)))) {
      detail::fail(kFinder, "expected a start_lr above 0 and below the end_lr of ", options_.end_lr,
                   ", got ", start);
    }
  }
  SavedObjects objects = options_.objects;
  if (order) objects.emplace_back("the swept data", *order);
  const BeforeSweep before(trainer, optimizer, std::move(objects));
  results_.clear();
  bool diverged = false;
  const auto rates = [&] { return rates_at(options_, before.rates(), trainer.state().iteration); };
  const auto note = [&] {
    const double own = loss(trainer).as<double>("the loss");
    const int ranks = trainer.is_shared() ? distributed::get_world_size() : 1;
    diverged = record(rates(), ranks > 1 ? distributed::all_reduce(own) / ranks : own);
    if (diverged) trainer.terminate();
  };
  // Last, so that they overrule any scheduler.
  std::array handlers{trainer.on(events::iteration_started, [&] { set_rates(*optimizer, rates()); },
                                 {kFinder, Order::last}),
                      trainer.on(events::iteration_completed, note, {kFinder, Order::last})};
  std::exception_ptr failure;
  try {
    const detail::TrialScope trial;
    run({.max_iters = options_.num_iter, .restart = true});
  } catch (...) {
    failure = std::current_exception();
  }
  for (HandlerHandle& handler : handlers) handler.remove();
  before.restore();
  set_rates(*optimizer, before.rates());
  if (failure) std::rethrow_exception(failure);
  if (!diverged)
    detail::warn(kFinder, ": the loss never diverged; raise end_lr to see where it does");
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

#include "firesteel/handlers/schedulers/param.h"

#include <c10/util/Type.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include "firesteel/core/error.h"

namespace firesteel {
namespace {

namespace optim = torch::optim;

template <class Options>
double* field_of(optim::OptimizerOptions& any, Param param) {
  auto* options = dynamic_cast<Options*>(&any);
  if (options == nullptr) return nullptr;
  if (param == Param::weight_decay) return &options->weight_decay();
  if constexpr (requires { options->betas(); }) {
    return &std::get<0>(options->betas());
  } else if constexpr (requires { options->momentum(); }) {
    return &options->momentum();
  } else {
    return nullptr;
  }
}

std::string name_of(Param param) {
  return param == Param::lr ? "lr" : param == Param::momentum ? "momentum" : "weight_decay";
}

double& field(optim::OptimizerOptions& options, Param param) {
  for (const auto find :
       {field_of<optim::SGDOptions>, field_of<optim::AdamOptions>, field_of<optim::AdamWOptions>,
        field_of<optim::RMSpropOptions>, field_of<optim::AdagradOptions>}) {
    if (double* found = find(options, param)) return *found;
  }
  detail::fail("ScheduledParam", "expected an optimizer with a ", name_of(param), ", got one with ",
               c10::demangle(typeid(options).name()), "; pass a name and a function that sets it");
}

// The options are looked up each time, since loading an optimizer may replace them.
detail::ParamSlot slot_of(const std::shared_ptr<optim::Optimizer>& optimizer, Param param,
                          int64_t group) {
  const auto options = [optimizer, group]() -> optim::OptimizerOptions& {
    return optimizer->param_groups().at(group).options();
  };
  const auto id = detail::slot_id(*optimizer, param, group);
  if (param == Param::lr) {
    return {name_of(param), [options] { return options().get_lr(); },
            [options](double value) { options().set_lr(value); }, id};
  }
  field(options(), param);
  return {name_of(param), [options, param] { return field(options(), param); },
          [options, param](double value) { field(options(), param) = value; }, id};
}

}  // namespace

ScheduledParam::ScheduledParam(optim::Optimizer& optimizer, Param param,
                               std::optional<int64_t> group) {
  bind({std::shared_ptr<void>(), &optimizer}, param, group);
}

ScheduledParam::ScheduledParam(std::string name, std::function<void(double)> set, double initial) {
  if (!set) detail::fail("ScheduledParam", "expected a function that sets '", name, "', got none");
  const auto last = std::make_shared<double>(initial);
  slots_.push_back({std::move(name),
                    [last] { return *last; },
                    [last, set = std::move(set)](double value) { set(*last = value); },
                    {last.get(), 0}});
}

ScheduledParam ScheduledParam::in_state(std::string name, double initial) {
  if (name.empty()) detail::fail("ScheduledParam::in_state", "expected a name, got an empty one");
  ScheduledParam param;
  param.slots_.push_back({.name = std::move(name), .get = [initial] { return initial; }});
  return param;
}

void ScheduledParam::bind(const std::shared_ptr<optim::Optimizer>& optimizer, Param param,
                          std::optional<int64_t> group) {
  if (!optimizer) detail::fail("ScheduledParam", "expected an optimizer, got a null pointer");
  const int64_t groups = std::ssize(optimizer->param_groups());
  if (group.value_or(0) < 0 || group.value_or(0) >= groups) {
    detail::fail("ScheduledParam", "expected one of the optimizer's ", groups,
                 " parameter groups, got group ", group.value_or(0));
  }
  optimizer_ = optimizer;
  param_ = param;
  if (group) slots_.push_back(slot_of(optimizer, param, *group));
  slots();  // Throws if the optimizer has no such option.
}

size_t ScheduledParam::count_slots() const {
  return slots_.empty() ? optimizer_->param_groups().size() : slots_.size();
}

std::vector<detail::ParamSlot> ScheduledParam::slots() const {
  std::vector<detail::ParamSlot> all = slots_;
  while (all.size() < count_slots()) all.push_back(slot_of(optimizer_, param_, std::ssize(all)));
  return all;
}

}  // namespace firesteel

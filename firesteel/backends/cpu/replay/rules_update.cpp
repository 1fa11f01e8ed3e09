// The optimizer's calls, whose rates are new in each run, and counters.

#include "firesteel/backends/cpu/adam_step.h"
#include "firesteel/backends/cpu/replay/formula_call.h"

namespace firesteel::detail::cpu {
namespace {

struct StoreNumber {
  const double* number;
  float* out;
};

bool lower_scalar_tensor(Lowering& lowering, const Call& call) {
  const double* const number = lowering.number_input(call, "s");
  if (number == nullptr) {
    return fused_rule([](Sketch& sketch, const FormulaCall& x) {
      assign_converted(sketch, x.call.results[0], x["s"]);
    })(lowering, call);
  }
  if (!is_plain_float(call.results[0])) return false;
  auto& task = lowering.launch<StoreNumber>(
      [](const StoreNumber& it) { *it.out = static_cast<float>(*it.number); }, {number});
  lowering.write(task.out, call.results[0]);
  return true;
}

struct CountUp {
  int64_t* counter;
};

// Batch norm counts its batches so.
bool lower_count(Lowering& lowering, const Call& call) {
  const at::Tensor& counter = call.results[0];
  if (counter.scalar_type() != at::kLong || counter.numel() != 1 ||
      call["other"] != c10::IValue(1) || !call["alpha"].toScalar().equal(1)) {
    return false;
  }
  auto& task = lowering.launch<CountUp>([](const CountUp& it) { ++*it.counter; }, {});
  lowering.write(task.counter, counter);
  return true;
}

struct ReplayedAdam {
  mutable std::vector<AdamParameter> parameters;
  std::array<const double*, 5> rates;  // In the order of AdamRates.
  bool is_decoupled;
  const float* step;
};

void run_replayed_adam(const ReplayedAdam& task) {
  const auto& [lr, beta1, beta2, decay, eps] = task.rates;
  run_adam(task.parameters, {*task.step, *lr, *beta1, *beta2, *decay, *eps, task.is_decoupled});
}

bool lower_adam(Lowering& lowering, const Call& call) {
  const auto list = [&](const char* name) { return call[name].toTensorVector(); };
  const std::array lists{list("self"), list("grads"), list("exp_avgs"), list("exp_avg_sqs"),
                         list("state_steps")};
  const AdamTensors tensors{lists[0], lists[1], lists[2], lists[3], lists[4]};
  const auto rate = [&](const char* name) { return lowering.number_input(call, name); };
  // Only a graph's update has number inputs, and it uses none of the operator's other options.
  if (rate("lr") == nullptr || call["amsgrad"].toBool() || !tensors.suit_kernel()) return false;
  auto& task = lowering.launch<ReplayedAdam>(
      run_replayed_adam,
      {std::vector<AdamParameter>(tensors.parameters.size()),
       {rate("lr"), rate("beta1"), rate("beta2"), rate("weight_decay"), rate("eps")},
       call.name == "_fused_adamw_"});
  lowering.read(task.step, tensors.steps[0]);
  for (size_t i = 0; i < task.parameters.size(); ++i) {
    AdamParameter& parameter = task.parameters[i];
    parameter.size = tensors.parameters[i].numel();
    lowering.write(parameter.values, tensors.parameters[i]);
    lowering.read(parameter.gradient, tensors.gradients[i]);
    lowering.write(parameter.mean, tensors.means[i]);
    lowering.write(parameter.square, tensors.squares[i]);
  }
  return true;
}

}  // namespace

void add_update_rules(Rules& rules) {
  rules["add_.Scalar"] = [of_floats = rules.at("add_.Scalar")](Lowering& lowering,
                                                               const Call& call) {
    return lower_count(lowering, call) || of_floats(lowering, call);
  };
  rules["scalar_tensor"] = lower_scalar_tensor;
  rules["_fused_adam_"] = rules["_fused_adamw_"] = lower_adam;
}

}  // namespace firesteel::detail::cpu

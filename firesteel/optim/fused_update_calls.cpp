// The calls that a FusedUpdate makes, and what decides them.

#include <algorithm>
#include <bit>

#include "firesteel/optim/fused_operands.h"

namespace firesteel::detail {
namespace {

// A learning rate on the device is float32, which is too coarse for float64 weights.
bool takes_float32_rate(const at::Tensor& parameter) {
  return parameter.scalar_type() == at::kFloat;
}

}  // namespace

template <class Rate>
void FusedUpdate::launch_call(const FusedCall& call, const at::Tensor& step, const Rate& lr,
                              const std::optional<at::Tensor>& skips) const {
  const Tensors& parameters = call.parameters;
  Tensors gradients;
  gradients.reserve(parameters.size());
  for (const at::Tensor& parameter : parameters)
    gradients.push_back(laid_out_like(parameter.grad(), parameter));
  const auto steps = [&] {
    const auto options = at::device(parameters[0].device()).dtype(at::kFloat);
    return Tensors(
        parameters.size(),
        step.defined() ? step : at::scalar_tensor(static_cast<double>(call.step), options));
  };
  with_options(rule_, *call.options, [&]<class Options>(const Options& options) {
    if constexpr (std::same_as<Options, SGDOptions>) {
      at::_fused_sgd_(parameters, gradients, call.state[0], options.weight_decay(),
                      options.momentum(), lr, options.dampening(), options.nesterov(),
                      /*maximize=*/false, /*is_first_step=*/call.step == 1, std::nullopt, skips);
    } else if constexpr (std::same_as<Options, AdagradOptions>) {
      at::_fused_adagrad_(parameters, gradients, call.state[0], steps(), lr, options.lr_decay(),
                          options.weight_decay(), options.eps(), /*maximize=*/false, std::nullopt,
                          skips);
    } else {
      const auto adam = [](const auto&... arguments) {
        std::same_as<Options, AdamOptions> ? at::_fused_adam_(arguments...)
                                           : at::_fused_adamw_(arguments...);
      };
      adam(parameters, gradients, call.state[0], call.state[1], call.state[2], steps(), lr,
           std::get<0>(options.betas()), std::get<1>(options.betas()), options.weight_decay(),
           options.eps(), options.amsgrad(), /*maximize=*/false, std::nullopt, skips);
    }
  });
}

void FusedUpdate::launch(at::TensorList numbers, const at::Tensor& skips) const {
  const at::NoGradGuard no_grad;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const auto found_inf = skips.defined() ? std::optional(skips) : std::nullopt;
  for (size_t i = 0; i < calls_.size(); ++i) {
    const FusedCall& call = calls_[i];
    const at::Tensor step = numbers.empty() ? at::Tensor() : numbers[2 * i];
    if (step.defined() && takes_float32_rate(call.parameters[0])) {
      launch_call(call, step, numbers[2 * i + 1], found_inf);
    } else {
      launch_call(call, step, call.options->get_lr(), found_inf);
    }
  }
}

void FusedUpdate::count_step() const {
  for (int64_t* const counter : counters_) ++*counter;
  for (const FusedCall& call : calls_) {
    for (const at::Tensor& parameter : call.parameters)
      parameter.unsafeGetTensorImpl()->bump_version();
  }
}

void FusedUpdate::uncount_step() const {
  for (int64_t* const counter : counters_) --*counter;
}

std::vector<double> FusedUpdate::rates() const {
  std::vector<double> rates;
  for (const FusedCall& call : calls_) {
    const auto step = static_cast<double>(call.step);
    with_options(rule_, *call.options, [&]<class Options>(const Options& it) {
      if constexpr (std::same_as<Options, SGDOptions>) {
        rates.insert(rates.end(), {it.weight_decay(), it.momentum(), it.lr(), it.dampening()});
      } else if constexpr (std::same_as<Options, AdagradOptions>) {
        rates.insert(rates.end(), {step, it.lr(), it.lr_decay(), it.weight_decay(), it.eps()});
      } else {
        rates.insert(rates.end(), {step, it.lr(), std::get<0>(it.betas()), std::get<1>(it.betas()),
                                   it.weight_decay(), it.eps()});
      }
    });
  }
  return rates;
}

std::vector<int64_t> FusedUpdate::signature() const {
  std::vector<int64_t> signature{std::ssize(calls_)};
  signature.reserve(4 * counters_.size() + 8 * calls_.size());
  const auto add_storages = [&](const Tensors& tensors) {
    signature.push_back(std::ssize(tensors));
    for (const at::Tensor& tensor : tensors)
      signature.push_back(reinterpret_cast<intptr_t>(tensor.storage().unsafeGetStorageImpl()));
  };
  for (const FusedCall& call : calls_) {
    with_options(rule_, *call.options, [&]<class Options>(const Options& options) {
      // A back end may leave the decay out of its program when it is 0.
      signature.push_back(options.weight_decay() == 0);
      if constexpr (std::same_as<Options, SGDOptions>) signature.push_back(options.nesterov());
    });
    add_storages(call.parameters);
    std::ranges::for_each(call.state, add_storages);
  }
  return signature;
}

std::vector<double> FusedUpdate::changing_rates() const {
  std::vector<double> rates;
  rates.reserve(2 * calls_.size());
  for (const FusedCall& call : calls_)
    rates.insert(rates.end(), {static_cast<double>(call.step), call.options->get_lr()});
  return rates;
}

std::vector<int64_t> FusedUpdate::kernel_key() const {
  std::vector<int64_t> key;
  key.reserve(4 * counters_.size() + 16 * calls_.size());
  const auto add_numbers = [&](std::initializer_list<double> numbers) {
    for (const double number : numbers) key.push_back(std::bit_cast<int64_t>(number));
  };
  const auto add_addresses = [&](const Tensors& tensors) {
    key.push_back(std::ssize(tensors));
    for (const at::Tensor& tensor : tensors)
      key.push_back(reinterpret_cast<intptr_t>(tensor.const_data_ptr()));
  };
  for (const FusedCall& call : calls_) {
    with_options(rule_, *call.options, [&]<class Options>(const Options& it) {
      add_numbers({it.weight_decay(), takes_float32_rate(call.parameters[0]) ? 0 : it.lr()});
      if constexpr (std::same_as<Options, SGDOptions>) {
        add_numbers({it.momentum(), it.dampening()});
        key.insert(key.end(), {it.nesterov(), call.step});
      } else if constexpr (std::same_as<Options, AdagradOptions>) {
        add_numbers({it.lr_decay(), it.eps()});
      } else {
        add_numbers({std::get<0>(it.betas()), std::get<1>(it.betas()), it.eps()});
      }
    });
    add_addresses(call.parameters);
    std::ranges::for_each(call.state, add_addresses);
  }
  return key;
}

}  // namespace firesteel::detail

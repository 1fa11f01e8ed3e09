#include "firesteel/optim/fused.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/tuned_scope.h"
#include "firesteel/devices/backend.h"
#include "firesteel/optim/gradients.h"

namespace firesteel {
namespace {

using torch::optim::Optimizer;
using Tensors = std::vector<at::Tensor>;

/// The arguments of one kernel call: parameters of one device and type, all at the same step.
struct Launch {
  int64_t step;
  Tensors parameters;
  Tensors gradients;
  std::array<Tensors, 3> state;

  Tensors steps() const {
    const auto options = parameters[0].options().dtype(at::kFloat);
    return Tensors(parameters.size(), at::scalar_tensor(static_cast<double>(step), options));
  }
};

// The kernels walk raw memory, so every operand must be laid out as its parameter is.
bool laid_out_like(const at::Tensor& tensor, const at::Tensor& parameter) {
  return tensor.device() == parameter.device() && tensor.dtype() == parameter.dtype() &&
         (tensor.strides() == parameter.strides() ||
          (tensor.is_contiguous() && parameter.is_contiguous()));
}

at::Tensor like(const at::Tensor& tensor, const at::Tensor& parameter) {
  TORCH_CHECK(tensor.sizes() == parameter.sizes(), "Optimizer::step: expected state of shape ",
              parameter.sizes(), " as its parameter has, got ", tensor.sizes());
  return laid_out_like(tensor, parameter) ? tensor : at::empty_like(parameter).copy_(tensor);
}

// A lazy device gets uploaded zeros, so that the first step is the same program as the later ones.
at::Tensor new_state(const at::Tensor& parameter) {
  const detail::Backend& backend = detail::backend_of(parameter.device());
  if (!backend.is_lazy() || !backend.holds_values()) return at::zeros_like(parameter);
  return at::zeros_like(parameter, at::device(at::kCPU)).to(parameter.device());
}

/// `slot`, made zero if it is new, and moved if the parameter has moved since.
const at::Tensor& state_for(at::Tensor& slot, const at::Tensor& parameter) {
  slot = slot.defined() ? like(slot, parameter) : new_state(parameter);
  return slot;
}

Launch& join(std::vector<Launch>& launches, const at::Tensor& parameter, int64_t step) {
  const auto found = std::ranges::find_if(launches, [&](const Launch& launch) {
    return launch.step == step && launch.parameters[0].device() == parameter.device() &&
           launch.parameters[0].dtype() == parameter.dtype();
  });
  Launch& launch = found == launches.end() ? launches.emplace_back(Launch{step}) : *found;
  launch.parameters.push_back(parameter);
  launch.gradients.push_back(like(parameter.grad(), parameter));
  // The kernels do not tell autograd of their write.
  parameter.unsafeGetTensorImpl()->bump_version();
  return launch;
}

bool can_fuse(const at::Tensor& parameter) {
  return parameter.grad().layout() == at::kStrided && parameter.is_floating_point() &&
         parameter.is_non_overlapping_and_dense() && detail::has_backend(parameter.device().type());
}

template <class Step>
at::Tensor step_after_closure(Optimizer& optimizer, detail::WideWeights& wide,
                              const Optimizer::LossClosure& closure, const Step& step) {
  at::Tensor loss;
  if (closure) {
    const at::AutoGradMode with_grad(true);
    loss = closure();
  }
  wide.step_widened(optimizer, step);
  return loss;
}

template <class State>
State& state_of(Optimizer& optimizer, const at::Tensor& parameter) {
  auto& state = optimizer.state()[parameter.unsafeGetTensorImpl()];
  if (!state) state = std::make_unique<State>();
  return static_cast<State&>(*state);
}

/// One step of a `Base`. `enlist` adds a parameter to a launch, and `run` makes the kernel call.
template <class Options, class Base, class Enlist, class Run>
void fused_step(Base& optimizer, Enlist enlist, Run run) {
  Tensors fused;
  bool has_others = false;
  for (auto& group : optimizer.param_groups()) {
    const auto& options = static_cast<const Options&>(group.options());
    std::vector<Launch> launches;
    for (const at::Tensor& parameter : group.params()) {
      if (!parameter.grad().defined()) continue;
      if (can_fuse(parameter)) {
        enlist(launches, fused.emplace_back(parameter), options);
      } else {
        has_others = true;
      }
    }
    for (const Launch& launch : launches) run(launch, options);
  }
  if (!has_others) return;
  const detail::GradientsSetAside stepped(std::move(fused));
  optimizer.Base::step();
}

bool suits_tuned_kernel(const at::Tensor& parameter) {
  const at::Tensor& gradient = parameter.grad();
  return !gradient.defined() ||
         (parameter.is_cpu() && parameter.scalar_type() == at::kFloat &&
          gradient.layout() == at::kStrided && parameter.is_non_overlapping_and_dense());
}

/// Adam in a trainer's step on the CPU: one pass over each group, with no dispatch.
template <class Options, class State>
bool tuned_adam_step(Optimizer& optimizer) {
  if (!detail::cpu::TunedScope::active() || detail::cpu::kernels() == nullptr) return false;
  for (const auto& group : optimizer.param_groups()) {
    if (static_cast<const Options&>(group.options()).amsgrad() ||
        !std::ranges::all_of(group.params(), suits_tuned_kernel)) {
      return false;
    }
  }
  for (auto& group : optimizer.param_groups()) {
    const auto& options = static_cast<const Options&>(group.options());
    const auto [beta1, beta2] = options.betas();
    c10::SmallVector<detail::cpu::AdamParameter, 32> parts;
    c10::SmallVector<at::Tensor, 32> gradients;
    detail::cpu::AdamParameter part{};
    int64_t step = 0;
    for (const at::Tensor& parameter : group.params()) {
      if (!parameter.grad().defined()) continue;
      auto& state = state_of<State>(optimizer, parameter);
      if (const int64_t own = ++state.step(); std::exchange(step, own) != own) {
        part.step_size = static_cast<float>(options.lr() / (1 - std::pow(beta1, step)));
        part.inverse_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, step)));
      }
      part.size = parameter.numel();
      part.values = parameter.mutable_data_ptr<float>();
      part.gradient =
          gradients.emplace_back(like(parameter.grad(), parameter)).const_data_ptr<float>();
      part.mean = state_for(state.exp_avg(), parameter).template mutable_data_ptr<float>();
      part.square = state_for(state.exp_avg_sq(), parameter).template mutable_data_ptr<float>();
      parts.push_back(part);
      parameter.unsafeGetTensorImpl()->bump_version();
    }
    constexpr bool kDecoupled = std::same_as<Options, AdamWOptions>;
    const double decay = options.weight_decay();
    detail::cpu::kernels()->adam({parts.data(), std::ssize(parts), beta1, beta2,
                                  static_cast<float>(options.eps()),
                                  static_cast<float>(kDecoupled ? 1 - options.lr() * decay : 1),
                                  static_cast<float>(kDecoupled ? 0 : decay)});
  }
  return true;
}

template <class Options, class State, class Base, class Kernel>
void adam_step(Base& optimizer, Kernel kernel) {
  if (tuned_adam_step<Options, State>(optimizer)) return;
  fused_step<Options>(
      optimizer,
      [&](std::vector<Launch>& launches, const at::Tensor& parameter, const Options& options) {
        auto& state = state_of<State>(optimizer, parameter);
        auto& [means, squares, maxima] = join(launches, parameter, ++state.step()).state;
        means.push_back(state_for(state.exp_avg(), parameter));
        squares.push_back(state_for(state.exp_avg_sq(), parameter));
        if (options.amsgrad()) maxima.push_back(state_for(state.max_exp_avg_sq(), parameter));
      },
      [&](const Launch& launch, const Options& options) {
        const auto [beta1, beta2] = options.betas();
        kernel(launch.parameters, launch.gradients, launch.state[0], launch.state[1],
               launch.state[2], launch.steps(), options.lr(), beta1, beta2, options.weight_decay(),
               options.eps(), options.amsgrad(), /*maximize=*/false, std::nullopt, std::nullopt);
      });
}

// A launch's step is 1 where the momentum is new, and 0 elsewhere. Only dampening tells them apart.
void sgd_step(torch::optim::SGD& optimizer) {
  fused_step<SGDOptions>(
      optimizer,
      [&](std::vector<Launch>& launches, const at::Tensor& parameter, const SGDOptions& options) {
        if (options.momentum() == 0) {
          join(launches, parameter, 0);
          return;
        }
        auto& momentum =
            state_of<torch::optim::SGDParamState>(optimizer, parameter).momentum_buffer();
        Launch& launch =
            join(launches, parameter, momentum.defined() || options.dampening() == 0 ? 0 : 1);
        launch.state[0].push_back(state_for(momentum, parameter));
      },
      [](const Launch& launch, const SGDOptions& options) {
        at::_fused_sgd_(launch.parameters, launch.gradients, launch.state[0],
                        options.weight_decay(), options.momentum(), options.lr(),
                        options.dampening(), options.nesterov(), /*maximize=*/false,
                        /*is_first_step=*/launch.step == 1);
      });
}

void adagrad_step(torch::optim::Adagrad& optimizer) {
  fused_step<AdagradOptions>(
      optimizer,
      [&](std::vector<Launch>& launches, const at::Tensor& parameter,
          const AdagradOptions& /*options*/) {
        auto& state = state_of<torch::optim::AdagradParamState>(optimizer, parameter);
        Launch& launch = join(launches, parameter, ++state.step());
        launch.state[0].push_back(state_for(state.sum(), parameter));
      },
      [](const Launch& launch, const AdagradOptions& options) {
        at::_fused_adagrad_(launch.parameters, launch.gradients, launch.state[0], launch.steps(),
                            options.lr(), options.lr_decay(), options.weight_decay(), options.eps(),
                            /*maximize=*/false);
      });
}

}  // namespace

at::Tensor SGD::step(LossClosure closure) {
  return step_after_closure(*this, *this, closure, [this] { sgd_step(*this); });
}

at::Tensor Adam::step(LossClosure closure) {
  return step_after_closure(*this, *this, closure, [this] {
    adam_step<AdamOptions, torch::optim::AdamParamState, torch::optim::Adam>(
        *this, at::_ops::_fused_adam_::call);
  });
}

at::Tensor AdamW::step(LossClosure closure) {
  return step_after_closure(*this, *this, closure, [this] {
    adam_step<AdamWOptions, torch::optim::AdamWParamState, torch::optim::AdamW>(
        *this, at::_ops::_fused_adamw_::call);
  });
}

at::Tensor Adagrad::step(LossClosure closure) {
  return step_after_closure(*this, *this, closure, [this] { adagrad_step(*this); });
}

}  // namespace firesteel

#include "firesteel/handlers/ema.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/module.h>

#include <cmath>
#include <set>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/modules/tensor_load.h"
#include "firesteel/checkpoint/random_state.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/devices/backend.h"
#include "firesteel/engine/access.h"
#include "firesteel/handlers/subjects/follow.h"

namespace firesteel::detail {
namespace {

constexpr const char* kEma = "EMAHandler";

double checked_momentum(double momentum) {
  if (!(momentum > 0 && momentum <= 1)) fail(kEma, "expected a momentum in (0, 1], got ", momentum);
  return momentum;
}

bool is_narrow(const at::Tensor& tensor) {
  return tensor.is_floating_point() && tensor.element_size() < 4;
}

void apply_or_fail(const TensorLoad& load, std::string_view where, std::string_view what) {
  if (!load.report().ok()) fail(where, what, ": ", load.report());
  load.apply();
}

}  // namespace

std::shared_ptr<torch::nn::Module> clone_module(const torch::nn::Module& module) {
  const auto restore =
      c10::make_scope_exit([before = random_state_dict()] { load_random_state_dict(before); });
  try {
    return module.clone();
  } catch (const c10::Error& error) {
    fail(kEma,
         "cannot clone the model; give a second instance of it, as in EMAHandler(model, ema_model, "
         "{}). ",
         message_of(error));
  }
}

struct ModelAverage::Tensors {
  ModuleRef model;
  ModuleRef ema_model;
  EMAOptions options;
  int64_t updates = 0;
  // The float32 averages of 16-bit tensors, in which a small step would be rounded away.
  Dict wide;
  // The version of `ema_model` while it is a copy that neither an update nor the user has changed.
  std::optional<int64_t> copied_as{};

  bool is_copy() const { return copied_as == version_of(ema_model); }

  void copy_model() {
    const Dict sources = tensors_by_name(model);
    const Dict targets = tensors_by_name(ema_model);
    apply_or_fail({targets, sources, TensorLoad::Types::convertible}, kEma,
                  "ema_model differs from the model");
    for (const auto& [name, value] : targets) {
      const auto& target = value.as<at::Tensor>();
      if (target.defined() && is_narrow(target)) wide[name] = target.detach().to(at::kFloat);
    }
    updates = 0;
    copied_as = version_of(ema_model);
  }

  // Gives an average the shape of `like`, as when an embedding has grown. New places start as
  // `like`'s.
  void reshape(const std::string& name, const at::Tensor& average, const at::Tensor& like) {
    if (like.dim() != average.dim()) return;
    const auto reshaped = [&](const at::Tensor& old) {
      const at::Tensor fresh =
          like.detach().to(old.options(), /*non_blocking=*/false, /*copy=*/true);
      at::Tensor to = fresh;
      at::Tensor from = old.detach();
      for (int64_t dim = 0; dim < old.dim(); ++dim) {
        to = to.slice(dim, 0, old.size(dim));
        from = from.slice(dim, 0, fresh.size(dim));
      }
      to.copy_(from);
      return fresh;
    };
    average.set_data(reshaped(average));
    if (wide.contains(name)) wide[name] = reshaped(wide.get<at::Tensor>(name));
  }

  // Tensors are looked up each time, since a module may replace a buffer or be moved.
  void update(const Dict& sources, const Dict& targets, bool average, double momentum) {
    std::set<const void*> done;
    std::vector<at::Tensor> means;
    std::vector<at::Tensor> ends;
    auto target = targets.begin();
    for (const auto& [name, value] : sources) {
      const auto& into =
          (target != targets.end() && target->first == name ? (target++)->second : targets.at(name))
              .as<at::Tensor>();
      if (!into.defined() || !done.insert(into.unsafeGetTensorImpl()).second) continue;
      const auto& source = value.as<at::Tensor>();
      if (source.sizes() != into.sizes()) reshape(name, into, source);
      if (!average || !(into.is_floating_point() || into.is_complex())) {
        into.copy_(source);
      } else if (const Value* exact = is_narrow(into) ? wide.find(name) : nullptr) {
        const at::Tensor mean = exact->as<at::Tensor>().to(into.device());
        into.copy_(mean.lerp_(source.to(mean.options()), momentum));
        wide[name] = mean;
      } else if (detail::backend_of(into.device()).is_lazy()) {
        into.lerp_(source.to(into.options()), momentum);
      } else {
        means.push_back(into);
        ends.push_back(source.to(into.options()));
      }
    }
    if (!means.empty()) at::_foreach_lerp_(means, ends, momentum);
  }

  // The averages that are likely to stay as they are, which checkpoints then store once.
  std::vector<std::string> frozen() const {
    std::vector<std::string> names = frozen_parameters(model);
    if (names.empty()) return names;
    for (const auto& buffer : buffers_by_name(model)) names.push_back(buffer.first);
    return names;
  }

  Dict state_dict() const {
    return {{"updates", updates},
            {"momentum", options.momentum},
            {"model", detached(tensors_by_name(ema_model))},
            {"wide", wide},
            {"frozen", frozen()},
            {"is_copy", is_copy()}};
  }

  void load_state_dict(const Dict& state) {
    constexpr std::string_view kWhere = "EMAHandler::load_state_dict";
    const auto saved_updates = state.get<int64_t>("updates");
    const double saved_momentum = checked_momentum(state.get<double>("momentum"));
    const TensorLoad exact(wide, state.get<Dict>("wide"), TensorLoad::Types::same);
    if (!exact.report().ok())
      fail(kWhere, "the saved model has other 16-bit tensors: ", exact.report());
    apply_or_fail({tensors_by_name(ema_model), state.get<Dict>("model"), TensorLoad::Types::same},
                  kWhere, "the saved model differs from this one");
    exact.apply();
    updates = saved_updates;
    options.momentum = saved_momentum;
    copied_as.reset();
    if (state.contains("is_copy") && state.get<bool>("is_copy")) copied_as = version_of(ema_model);
  }

  Dict reconcile(Dict state, const Dict& saved, const Dict& own, const std::string& key) {
    if (!same_values(saved.at("momentum"), own.at("momentum"))) {
      announce_edit(key, "momentum", saved.at("momentum"), own.at("momentum"));
      state["momentum"] = own.at("momentum");
    }
    const at::NoGradGuard no_grad;
    for (const auto& [name, average] : tensors_by_name(ema_model)) {
      const Value* later = state.get<Dict>("model").find(name);
      if (later == nullptr || average.is_null() ||
          later->as<at::Tensor>().sizes() == average.as<at::Tensor>().sizes())
        continue;
      reshape(name, average.as<at::Tensor>(), later->as<at::Tensor>());
    }
    return state;
  }
};

ModelAverage::ModelAverage(const ModuleRef& model, const ModuleRef& ema_model,
                           const EMAOptions& options)
    : tensors_(std::make_shared<Tensors>(Tensors{model, ema_model, options})) {
  checked_momentum(options.momentum);
  if (options.momentum_warmup.has_value() != (options.warmup_iters > 0) ||
      options.warmup_iters < 0) {
    fail(kEma, "expected both momentum_warmup and warmup_iters above 0, or neither");
  }
  if (options.momentum_warmup) checked_momentum(*options.momentum_warmup);
  const Dict sources = tensors_by_name(model);
  for (const auto& [name, target] : parameters_by_name(ema_model)) {
    if (sources.contains(name) && sources.get<at::Tensor>(name).is_same(target.as<at::Tensor>())) {
      fail(kEma, "expected an ema_model of its own, got one that shares '", name,
           "' with the model");
    }
  }
  tensors_->copy_model();
  std::vector<std::string> parameters;
  for (const auto& entry : parameters_by_name(ema_model)) parameters.push_back(entry.first);
  set_frozen_parameters(ema_model, parameters);
  if (const bool training = options.handle_buffers == EMABuffers::ema_train;
      ema_model.module() != nullptr) {
    ema_model.module()->train(training);
  } else {
    ema_model.script()->train(training);
  }
}

void ModelAverage::attach(EngineBase& engine, const EventSet& on) const {
  const auto own = tensors_;
  track_state(engine, kEma, own,
              {.settings = [own] { return Dict{{"momentum", own->options.momentum}}; },
               .reconcile =
                   [own](Dict state, const Dict& saved, const Dict& began, const std::string& key) {
                     return own->reconcile(std::move(state), saved, began, key);
                   }});
  // Deferred, so that it follows the first broadcast and any handler that initializes weights.
  const auto start = [own](const EngineBase& self) {
    if (is_restarting(self) || (self.state().iteration == 0 && own->is_copy())) own->copy_model();
  };
  engine.on(events::started, [start](EngineBase& self) { self.defer(start, kEma); },
            {.name = kEma});
  follow(engine, on, subject_of(own->model), kEma,
         [self = *this](EngineBase& /*engine*/) { self(); });
}

void ModelAverage::operator()() const {
  const at::NoGradGuard no_grad;
  Tensors& own = *tensors_;
  own.update(parameters_by_name(own.model), parameters_by_name(own.ema_model), /*average=*/true,
             momentum());
  if (const EMABuffers buffers = own.options.handle_buffers; buffers != EMABuffers::ema_train) {
    own.update(buffers_by_name(own.model), buffers_by_name(own.ema_model),
               buffers == EMABuffers::update, momentum());
  }
  ++own.updates;
  own.copied_as.reset();
}

double ModelAverage::momentum() const {
  const EMAOptions& options = tensors_->options;
  const int64_t rise = std::max<int64_t>(options.warmup_iters - 1, 1);
  if (!options.momentum_warmup || tensors_->updates >= rise) return options.momentum;
  return std::lerp(*options.momentum_warmup, options.momentum,
                   static_cast<double>(tensors_->updates) / static_cast<double>(rise));
}

void ModelAverage::set_momentum(double momentum) const {
  tensors_->options.momentum = checked_momentum(momentum);
}
Dict ModelAverage::state_dict() const { return tensors_->state_dict(); }
void ModelAverage::load_state_dict(const Dict& state) const { tensors_->load_state_dict(state); }

}  // namespace firesteel::detail

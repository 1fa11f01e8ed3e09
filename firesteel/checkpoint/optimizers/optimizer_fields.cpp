#include "firesteel/checkpoint/optimizers/optimizer_fields.h"

#include <ATen/ATen.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/lbfgs.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <cstring>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

namespace optim = torch::optim;

template <class T, class... Any>
concept OneOf = (std::same_as<std::remove_const_t<T>, Any> || ...);

void list_fields(OneOf<optim::SGDOptions> auto& options, auto& field) {
  field("lr", options.lr());
  field("momentum", options.momentum());
  field("dampening", options.dampening());
  field("weight_decay", options.weight_decay());
  field("nesterov", options.nesterov());
}

void list_fields(OneOf<optim::SGDParamState> auto& state, auto& field) {
  field("momentum_buffer", state.momentum_buffer());
}

void list_fields(OneOf<optim::AdamOptions, optim::AdamWOptions> auto& options, auto& field) {
  field("lr", options.lr());
  field("beta1", std::get<0>(options.betas()));
  field("beta2", std::get<1>(options.betas()));
  field("eps", options.eps());
  field("weight_decay", options.weight_decay());
  field("amsgrad", options.amsgrad());
}

void list_fields(OneOf<optim::AdamParamState, optim::AdamWParamState> auto& state, auto& field) {
  field("step", state.step());
  field("exp_avg", state.exp_avg());
  field("exp_avg_sq", state.exp_avg_sq());
  field("max_exp_avg_sq", state.max_exp_avg_sq());
}

void list_fields(OneOf<optim::AdagradOptions> auto& options, auto& field) {
  field("lr", options.lr());
  field("lr_decay", options.lr_decay());
  field("weight_decay", options.weight_decay());
  field("initial_accumulator_value", options.initial_accumulator_value());
  field("eps", options.eps());
}

void list_fields(OneOf<optim::AdagradParamState> auto& state, auto& field) {
  field("step", state.step());
  field("sum", state.sum());
}

void list_fields(OneOf<optim::RMSpropOptions> auto& options, auto& field) {
  field("lr", options.lr());
  field("alpha", options.alpha());
  field("eps", options.eps());
  field("weight_decay", options.weight_decay());
  field("momentum", options.momentum());
  field("centered", options.centered());
}

void list_fields(OneOf<optim::RMSpropParamState> auto& state, auto& field) {
  field("step", state.step());
  field("square_avg", state.square_avg());
  field("momentum_buffer", state.momentum_buffer());
  field("grad_avg", state.grad_avg());
}

void list_fields(OneOf<optim::LBFGSOptions> auto& options, auto& field) {
  field("lr", options.lr());
  field("max_iter", options.max_iter());
  field("max_eval", options.max_eval());
  field("tolerance_grad", options.tolerance_grad());
  field("tolerance_change", options.tolerance_change());
  field("history_size", options.history_size());
  field("line_search_fn", options.line_search_fn());
}

void list_fields(OneOf<optim::LBFGSParamState> auto& state, auto& field) {
  field("func_evals", state.func_evals());
  field("n_iter", state.n_iter());
  field("t", state.t());
  field("prev_loss", state.prev_loss());
  field("d", state.d());
  field("H_diag", state.H_diag());
  field("prev_flat_grad", state.prev_flat_grad());
  field("old_dirs", state.old_dirs());
  field("old_stps", state.old_stps());
  field("ro", state.ro());
  field("al", state.al());
}

struct FieldWriter {
  void operator()(const char* name, const auto& field) { saved[name] = field; }
  void operator()(const char* name, const std::deque<at::Tensor>& field) {
    saved[name] = std::vector(field.begin(), field.end());
  }
  template <class T>
  void operator()(const char* name, const std::optional<T>& field) {
    saved[name] = field ? Value(*field) : Value();
  }

  Dict saved;
};

struct FieldReader {
  template <class T>
  void operator()(const char* name, T& field) const {
    field = saved.get<T>(name);
    if constexpr (std::same_as<T, at::Tensor>) {
      place(name, field);
    } else if constexpr (OneOf<T, std::deque<at::Tensor>, std::vector<at::Tensor>>) {
      for (at::Tensor& tensor : field) place(name, tensor);
    }
  }

  template <class T>
  void operator()(const char* name, std::optional<T>& field) const {
    field.reset();
    if (!saved.at(name).is_null()) (*this)(name, field.emplace());
  }

  // The strides are the parameter's, as the optimizer would have made them: kernels may round
  // differently for others.
  void place(const char* name, at::Tensor& tensor) const {
    if (!tensor.defined()) return;
    const at::NoGradGuard no_grad;
    if (!elementwise || tensor.layout() != at::kStrided) {
      tensor = tensor.to(tensor.options().device(parameter.device()), false, /*copy=*/true);
      return;
    }
    // A complex parameter is stepped as pairs of reals. Format 1 has complex squares, of which each
    // part gets half the magnitude.
    if (tensor.is_complex() && parameter.is_complex()) {
      const bool is_square = std::string_view(name) == "sum" || std::strstr(name, "sq") != nullptr;
      tensor =
          is_square ? at::stack({tensor.abs(), tensor.abs()}, -1) / 2 : at::view_as_real(tensor);
    }
    const at::Tensor model = parameter.is_complex() ? at::view_as_real(parameter) : parameter;
    if (tensor.sizes() != model.sizes()) {
      throw Error(concat("expected ", name, " of shape ", model.sizes(), ", got ", tensor.sizes()));
    }
    const bool is_widened =
        at::isReducedFloatingType(model.scalar_type()) && tensor.scalar_type() == at::kFloat;
    tensor = at::empty_like(model, is_widened ? at::kFloat : model.scalar_type()).copy_(tensor);
  }

  const Dict& saved;
  at::Tensor parameter;
  bool elementwise = true;
};

[[noreturn]] void refuse_unknown_state() {
  throw Error(
      "this optimizer has state of a type that is not LibTorch's; override its save and load, or "
      "derive it from firesteel::StatefulOptimizer as well");
}

template <class OwnOptions, class OwnState>
class StockFields final : public OptimizerFields {
 public:
  explicit StockFields(const char* name) : name_(name) {}

  std::string name() const override { return name_; }
  Dict save(const Options& options) const override { return write<OwnOptions>(options); }
  Dict save(const State& state) const override { return write<OwnState>(state); }

  void load(Options& options, const Dict& saved) const override {
    const FieldReader reader{saved};
    list_fields(dynamic_cast<OwnOptions&>(options), reader);
  }

  std::unique_ptr<State> load(const Dict& saved, const at::Tensor& parameter) const override {
    auto state = std::make_unique<OwnState>();
    const FieldReader reader{saved, parameter, !std::same_as<OwnState, optim::LBFGSParamState>};
    list_fields(*state, reader);
    return state;
  }

 private:
  template <class Own>
  static Dict write(const auto& object) {
    // A subclass would have fields that are not listed.
    if (typeid(object) != typeid(Own)) refuse_unknown_state();
    FieldWriter writer;
    list_fields(static_cast<const Own&>(object), writer);
    return std::move(writer.saved);
  }

  const char* name_;
};

class CustomFields final : public OptimizerFields {
 public:
  std::string name() const override { return "custom"; }

  Dict save(const Options& options) const override {
    try {
      return {{"lr", options.get_lr()}};
    } catch (const c10::Error&) {  // It does not override get_lr.
      return {};
    }
  }

  void load(Options& options, const Dict& saved) const override {
    if (saved.contains("lr")) options.set_lr(saved.get<double>("lr"));
  }

  Dict save(const State& /*state*/) const override { refuse_unknown_state(); }
  std::unique_ptr<State> load(const Dict& /*saved*/,
                              const at::Tensor& /*parameter*/) const override {
    refuse_unknown_state();
  }
};

template <class Options, class State>
const OptimizerFields* fields_if(const optim::Optimizer& optimizer, const char* name) {
  static const StockFields<Options, State> fields(name);
  const optim::OptimizerOptions& defaults = optimizer.defaults();
  return typeid(defaults) == typeid(Options) ? &fields : nullptr;
}

}  // namespace

const OptimizerFields& OptimizerFields::of(const optim::Optimizer& optimizer) {
  for (const OptimizerFields* fields :
       {fields_if<optim::SGDOptions, optim::SGDParamState>(optimizer, "SGD"),
        fields_if<optim::AdamOptions, optim::AdamParamState>(optimizer, "Adam"),
        fields_if<optim::AdamWOptions, optim::AdamWParamState>(optimizer, "AdamW"),
        fields_if<optim::AdagradOptions, optim::AdagradParamState>(optimizer, "Adagrad"),
        fields_if<optim::RMSpropOptions, optim::RMSpropParamState>(optimizer, "RMSprop"),
        fields_if<optim::LBFGSOptions, optim::LBFGSParamState>(optimizer, "LBFGS")}) {
    if (fields != nullptr) return *fields;
  }
  static const CustomFields custom;
  return custom;
}

}  // namespace firesteel::detail

#include "cli/train/model.h"

#include <c10/util/ScopeExit.h>
#include <fnmatch.h>

#include <unordered_set>

namespace firesteel::cli::train {
namespace {

using TensorSet = std::unordered_set<const c10::TensorImpl*>;

std::string as_path(std::string name) {
  std::ranges::replace(name, '.', '/');
  return name;
}

// Whether the pattern names this, or a layer that holds it.
bool covers(const std::string& pattern, const std::string& name) {
  return fnmatch(as_path(pattern).c_str(), as_path(name).c_str(), FNM_PATHNAME | FNM_LEADING_DIR) ==
         0;
}

TensorSet parameters_under(const ExportedModule& module, const std::vector<std::string>& patterns,
                           const char* flag) {
  TensorSet found;
  const auto parameters = module->named_parameters();
  for (const std::string& pattern : patterns) {
    bool fits = false;
    for (const auto& parameter : parameters) {
      if (!covers(pattern, parameter.key())) continue;
      found.insert(parameter.value().unsafeGetTensorImpl());
      fits = true;
    }
    if (!fits) {
      reject(flag, " '", pattern, "' names no parameter, and no layer with one; the model's are ",
             listed(parameters.keys()));
    }
  }
  return found;
}

void freeze_as_asked(const ExportedModule& module, const Flags& flags) {
  const TensorSet frozen = parameters_under(module, flags.freeze, "--freeze");
  const TensorSet kept = parameters_under(module, flags.train_only, "--train-only");
  const auto is_frozen = [&](const at::Tensor& parameter) {
    const c10::TensorImpl* const key = parameter.unsafeGetTensorImpl();
    return frozen.contains(key) || (!kept.empty() && !kept.contains(key));
  };
  for (const at::Tensor& parameter : module->parameters()) {
    if (is_frozen(parameter)) parameter.set_requires_grad(false);
  }
  // A layer that is frozen whole also keeps its statistics, and drops nothing out.
  for (const auto& layer : module->modules(/*include_self=*/false)) {
    const std::vector<at::Tensor> own = layer->parameters();
    if (!own.empty() && std::ranges::all_of(own, is_frozen)) freeze(layer);
  }
}

std::optional<ExportedTensor> first_named(const std::vector<ExportedTensor>& tensors,
                                          const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find(tensors, name, &ExportedTensor::name);
    if (found != tensors.end()) return *found;
  }
  return {};
}

std::optional<ExportedTensor> prediction_among(const std::vector<ExportedTensor>& outputs,
                                               const Flags& flags) {
  if (auto named = first_named(outputs, {flags.output.empty() ? "logits" : flags.output})) {
    return named;
  }
  if (!flags.output.empty()) {
    reject("--output '", flags.output, "' is not among the model's: ", described(outputs));
  }
  for (const ExportedTensor& output : outputs) {
    if (output.name != "loss" && !output.sizes.empty()) return output;
  }
  if (!flags.loss.empty()) {
    reject("--loss needs an output with a row for each sample, and the model has only ",
           described(outputs), "; if that is its loss, give no --loss");
  }
  return {};
}

}  // namespace

Model::Model(const Flags& flags)
    : module(load_exported(
          flags.model,
          {.program = flags.program, .differentiate_functions = flags.differentiate_functions})) {
  for (const ExportedTensor& input : module->inputs()) {
    if (input.sizes.empty()) {
      reject("the model's input '", input.name, "' is a single number, and data has a row for each",
             " sample; make it a constant in the model, and export that");
    }
    inputs.push_back(input);
  }
  const auto first = first_named(module->outputs(), {"loss", "0"});
  if (first && first->sizes.empty() && c10::isFloatingType(first->dtype)) loss = first->name;
  const bool has_loss = first && first->name == loss;
  if (!has_loss && flags.loss.empty()) {
    reject("the model has no output 'loss', only ", described(module->outputs()),
           "; give --loss, such as cross_entropy or mse, or export it with its labels");
  }
  prediction = prediction_among(module->outputs(), flags);
  if (inputs.size() > 1) labels = first_named(inputs, {"labels", "label", "target", "targets"});
  if (has_loss && !labels && inputs.size() > 1) labels = first_named(inputs, {"y"});

  module->check_mode(true);
  module->train();
  freeze_as_asked(module, flags);
  if (!flags.checkpoint_activations.empty()) {
    module->checkpoint_activations(flags.checkpoint_activations);
  }
  for (const at::Tensor& parameter : learning()) learning_count += parameter.numel();
  if (learning_count == 0) {
    reject("no parameter of the model learns: each is frozen by a flag, or had requires_grad=False",
           " when it was exported");
  }
  has_adapter = !adapter_names(module).empty();
}

Dict Model::try_on(const Dict& batch) const {
  const at::NoGradGuard no_grad;
  const std::vector<at::Tensor> buffers = module->buffers();
  std::vector<at::Tensor> before;
  before.reserve(buffers.size());
  for (const at::Tensor& buffer : buffers) before.push_back(buffer.clone());
  const auto restore = c10::make_scope_exit([&] {
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (!at::equal(buffers[i], before[i])) buffers[i].copy_(before[i]);
    }
  });
  Dict given;
  for (const ExportedTensor& input : inputs) {
    given[input.name] = batch.get<at::Tensor>(input.name).clone();
  }
  manual_seed(0);
  return module.ptr()->forward(given);
}

std::vector<at::Tensor> Model::learning() const {
  std::vector<at::Tensor> all = module->parameters();
  std::erase_if(all, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
  return all;
}

std::vector<ExportedTensor> Model::features() const {
  std::vector<ExportedTensor> others = inputs;
  std::erase_if(others, [&](const auto& input) { return labels && input.name == labels->name; });
  return others;
}

ExportedTensor::Size Model::batch_sizes() const {
  ExportedTensor::Size common{.min = 1};
  for (const ExportedTensor& input : inputs) {
    const ExportedTensor::Size& size = input.sizes[0];
    common.min = std::max(common.min, size.min);
    if (size.max) common.max = std::min(*size.max, common.max.value_or(*size.max));
  }
  return common;
}

Dict Model::trial_batch(const Dict& batch, int64_t rows) const {
  const ExportedTensor::Size sizes = batch_sizes();
  rows = std::max(sizes.min, std::min(rows, sizes.max.value_or(rows)));
  Dict repeated;
  for (const auto& [name, value] : batch) {
    const auto& tensor = value.as<at::Tensor>();
    repeated[name] = tensor.index_select(0, at::arange(rows).remainder(tensor.size(0)));
  }
  return repeated;
}

bool allows(const ExportedTensor::Size& size, int64_t value) {
  return value >= size.min && value <= size.max.value_or(value);
}

std::string described(const ExportedTensor& tensor) {
  std::string text;
  for (const ExportedTensor::Size& size : tensor.sizes) {
    text += c10::str(text.empty() ? "" : ", ", size.is_fixed() ? c10::str(size.min)
                                               : size.max      ? c10::str("up to ", *size.max)
                                                               : "any");
  }
  return c10::str("'", tensor.name, "' [", text, "]");
}

std::string described(const std::vector<ExportedTensor>& tensors) {
  std::string text;
  for (const ExportedTensor& tensor : tensors) {
    text += c10::str(text.empty() ? "" : ", ", described(tensor));
  }
  return text;
}

}  // namespace firesteel::cli::train

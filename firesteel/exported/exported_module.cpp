#include "firesteel/exported/exported_module.h"

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/core/refusal.h"
#include "firesteel/exported/exported_call.h"
#include "firesteel/exported/exported_programs.h"
#include "firesteel/optim/ties.h"

namespace firesteel {
namespace {

// Puts the file's name before what `work` refuses.
template <class Work>
auto as_model(const detail::ExportedPrograms& programs, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    detail::fail(programs.file_name, error.what());
  }
}

std::string last_part(const std::string& name) { return name.substr(name.rfind('.') + 1); }

std::string type_of(const detail::graph::ModelLayer& layer) {
  return layer.type.empty() ? "torch.nn.modules.module.Module" : layer.type;
}

void move_tensor(const at::Tensor& tensor, const at::TensorOptions& options, bool non_blocking) {
  const at::NoGradGuard no_grad;
  const bool keeps_dtype = !options.has_dtype() || !tensor.is_floating_point();
  tensor.set_data(tensor.to(options.device_opt().value_or(tensor.device()),
                            keeps_dtype ? tensor.dtype() : options.dtype(), non_blocking));
}

}  // namespace

ExportedModuleImpl::ExportedModuleImpl(const std::filesystem::path& path,
                                       const ExportedOptions& options)
    : ExportedModuleImpl(std::make_shared<detail::ExportedPrograms>(path, options)) {
  programs_->adapter_origin = detail::adapter_origin_of(detail::tensors_by_name(*this));
}

ExportedModuleImpl::ExportedModuleImpl(std::shared_ptr<detail::ExportedPrograms> programs)
    : ExportedLayer(type_of(programs->all[0].graph->layers[0])), programs_(std::move(programs)) {
  using Role = detail::graph::ModelWeight::Role;
  const detail::graph::ModelGraph& model = graph();
  layers_.push_back(this);
  for (size_t i = 1; i < model.layers.size(); ++i) {
    const detail::graph::ModelLayer& layer = model.layers[i];
    held_.push_back(layers_[layer.parent]->register_module(
        last_part(layer.name), std::make_shared<ExportedLayer>(type_of(layer))));
    layers_.push_back(held_.back().get());
  }
  for (size_t i = 0; i < model.weights.size(); ++i) {
    const detail::graph::ModelWeight& weight = model.weights[i];
    const at::Tensor& tensor = programs_->all[0].weights[i];
    ExportedLayer& layer = *layers_[weight.layer];
    const std::string name = last_part(weight.name);
    if (weight.role == Role::parameter)
      layer.register_parameter(name, tensor, tensor.requires_grad());
    if (weight.role == Role::buffer || weight.role == Role::transient_buffer)
      layer.register_buffer(name, tensor);
    if (weight.role == Role::transient_buffer) layer.transient_buffers.insert(name);
  }
  set_modes([&](size_t layer) { return model.layers[layer].was_training; });
}

// `train` sets a whole subtree, so parents go first.
void ExportedModuleImpl::set_modes(c10::function_ref<bool(size_t)> is_training) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (layers_[i]->is_training() != is_training(i)) layers_[i]->Module::train(is_training(i));
  }
}

std::vector<bool> ExportedModuleImpl::modes_for(bool training) const {
  const std::vector<detail::graph::ModelLayer>& layers = programs_->in_mode(training).graph->layers;
  std::vector<bool> modes;
  modes.reserve(layers.size());
  for (const auto& layer : layers)
    modes.push_back(layers[0].was_training == training ? layer.was_training : training);
  return modes;
}

void ExportedModuleImpl::train(bool on) {
  const std::vector<bool> modes = modes_for(on);
  set_modes([&](size_t layer) { return modes[layer]; });
}

void ExportedModuleImpl::check_mode(bool training) const {
  as_model(*programs_, [&] { programs_->check_modes(modes_for(training)); });
}

// The graph would go on using a layer that `replace_module` has taken out of the tree.
std::vector<bool> ExportedModuleImpl::current_modes() const {
  const std::vector<detail::graph::ModelLayer>& layers = graph().layers;
  std::vector<bool> modes(layers.size());
  std::vector<std::vector<std::shared_ptr<Module>>> children(layers.size());
  std::vector<size_t> seen(layers.size());
  modes[0] = is_training();
  for (size_t i = 1; i < layers.size(); ++i) {
    const size_t parent = layers[i].parent;
    const size_t place = seen[parent]++;
    if (place == 0) children[parent] = layers_[parent]->children();
    if (place >= children[parent].size() || children[parent][place].get() != layers_[i]) {
      detail::refuse("its layer ", detail::in_quotes(layers[i].name),
                     " has been replaced or removed, but its graph is",
                     " fixed; change the layer in Python before the export");
    }
    modes[i] = layers_[i]->is_training();
  }
  return modes;
}

Dict ExportedModuleImpl::forward(const Dict& inputs) {
  return as_model(*programs_, [&] {
    const detail::graph::ModelGraph& model = *programs_->in_mode(is_training()).graph;
    const auto values = programs_->run(current_modes(), detail::inputs_by_name(model, inputs));
    Dict outputs;
    for (size_t i = 0; i < values.size(); ++i)
      outputs[model.outputs[i].name] = detail::value_of_output(values[i]);
    return outputs;
  });
}

at::Tensor ExportedModuleImpl::forward(const std::vector<at::Tensor>& inputs) {
  return as_model(*programs_, [&] {
    const detail::graph::ModelGraph& model = *programs_->in_mode(is_training()).graph;
    for (const c10::IValue& value :
         programs_->run(current_modes(), detail::inputs_by_position(model, inputs))) {
      if (value.isTensor()) return value.toTensor();
    }
    detail::refuse("none of its outputs is a tensor; call it with a Dict to get them");
  });
}

const detail::graph::ModelGraph& ExportedModuleImpl::graph() const {
  return *programs_->all[0].graph;
}
const detail::AdapterOrigin* ExportedModuleImpl::adapter_origin() const {
  return programs_->adapter_origin.get();
}
const std::vector<ExportedTensor>& ExportedModuleImpl::inputs() const { return programs_->inputs; }
const std::vector<ExportedTensor>& ExportedModuleImpl::outputs() const {
  return programs_->outputs;
}

std::vector<std::string> ExportedModuleImpl::input_names() const {
  std::vector<std::string> names;
  for (const ExportedTensor& input : inputs()) names.push_back(input.name);
  return names;
}

int64_t ExportedModuleImpl::revision() const { return programs_->revision; }

const std::map<std::string, std::string>& ExportedModuleImpl::extra_files() const {
  return programs_->extra_files;
}

std::vector<at::Tensor> ExportedModuleImpl::parameters(bool recurse) const {
  return detail::each_once(Module::parameters(recurse));
}

void ExportedModuleImpl::checkpoint_activations(const std::vector<std::string>& layers) {
  programs_->checkpoint_activations(layers);
}

void ExportedModuleImpl::move_tensors(const at::TensorOptions& options, bool non_blocking) {
  const std::vector<at::Tensor> tensors = programs_->tensors();
  const auto is_cast = [&](const at::Tensor& tensor) {
    return tensor.is_floating_point() && tensor.dtype() != options.dtype();
  };
  if (options.has_dtype() && std::ranges::any_of(tensors, is_cast)) {
    const c10::ScalarType dtype = options.dtype().toScalarType();
    if (!isFloatingType(dtype))
      detail::fail(programs_->file_name, "to: expected a floating dtype, got ", dtype);
    if (!programs_->names_dtype.empty()) {
      detail::fail(programs_->file_name, "it cannot be cast to ", dtype, ", since ",
                   programs_->names_dtype,
                   " has its dtype from the export. Cast the model in Python before the export, or "
                   "use amp_mode");
    }
    programs_->floats = dtype;
    for (auto* ports : {&programs_->inputs, &programs_->outputs}) {
      for (ExportedTensor& port : *ports)
        port.dtype = isFloatingType(port.dtype) ? dtype : port.dtype;
    }
  }
  for (const at::Tensor& tensor : tensors) move_tensor(tensor, options, non_blocking);
}

void ExportedModuleImpl::to(c10::Device device, c10::ScalarType dtype, bool non_blocking) {
  move_tensors(at::device(device).dtype(dtype), non_blocking);
}

void ExportedModuleImpl::to(c10::ScalarType dtype, bool non_blocking) {
  move_tensors(at::dtype(dtype), non_blocking);
}

void ExportedModuleImpl::to(c10::Device device, bool non_blocking) {
  move_tensors(at::device(device), non_blocking);
}

std::shared_ptr<torch::nn::Module> ExportedModuleImpl::clone(
    const std::optional<c10::Device>& device) const {
  auto programs = std::make_shared<detail::ExportedPrograms>(*programs_);
  programs->replace_tensors([&](const at::Tensor& tensor) {
    return tensor.detach()
        .to(device.value_or(tensor.device()), tensor.dtype(), /*non_blocking=*/false, /*copy=*/true)
        .requires_grad_(tensor.requires_grad());
  });
  const auto copy = std::make_shared<ExportedModuleImpl>(std::move(programs));
  copy->set_modes([&](size_t layer) { return layers_[layer]->is_training(); });
  return copy;
}

// A Cloneable parent has loaded this anew in its `reset`, and now wants it to be as `other` is.
void ExportedModuleImpl::clone_(Module& other, const std::optional<c10::Device>& device) {
  const auto copy = std::dynamic_pointer_cast<ExportedModuleImpl>(other.clone(device));
  if (!copy || copy->layers_.size() != layers_.size() || &other == this) {
    detail::fail(programs_->file_name,
                 "expected the parent's reset() to load the same model again, as clone needs");
  }
  *this = *copy;
  layers_[0] = this;
}

ExportedModule load_exported(const std::filesystem::path& path, const ExportedOptions& options) {
  return ExportedModule(path, options);
}

}  // namespace firesteel

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/module.h>

#include <algorithm>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/core/refusal.h"
#include "firesteel/exporter/model_source.h"
#include "firesteel/exporter/port_names.h"
#include "firesteel/exporter/script_call.h"
#include "firesteel/exporter/sizes/batch_axes.h"
#include "firesteel/exporter/sizes/graph_proof.h"
#include "firesteel/exporter/sizes/size_search.h"
#include "firesteel/exporter/traced_layers.h"
#include "firesteel/formats/onnx/onnx_file.h"
#include "firesteel/graph/model/analysis.h"

namespace firesteel::detail::exporting {
namespace {

using WeightRole = graph::ModelWeight::Role;

// Python does not have the operators that a C++ program has defined.
bool is_in_python(const c10::OperatorHandle& op) {
  return op.operator_name().name.starts_with("aten::");
}

std::vector<NamedWeight> weights_of(const ModuleRef& module) {
  std::vector<NamedWeight> weights;
  const std::vector<std::string> transient = transient_buffers(module);
  for (const auto& [name, value] : parameters_by_name(module)) {
    if (!value.is_null()) weights.push_back({WeightRole::parameter, name, value.as<at::Tensor>()});
  }
  for (const auto& [name, value] : buffers_by_name(module)) {
    const bool is_transient = std::ranges::count(transient, name) > 0;
    if (value.is_null()) continue;
    weights.push_back({is_transient ? WeightRole::transient_buffer : WeightRole::buffer, name,
                       value.as<at::Tensor>()});
  }
  return weights;
}

// The examples' other values, such as a Dict's numbers, stay as they are.
Value with_tensors(Value examples, const std::vector<at::Tensor>& tensors) {
  auto next = tensors.begin();
  visit_tensors(examples, [&](at::Tensor& tensor) { tensor = *next++; });
  return examples;
}

Value only_tensors(const Value& tree) {
  const NestingGuard nesting;
  if (tree.kind() == Value::Kind::list) {
    Value::List items;
    for (const Value& item : tree.as<Value::List>()) items.push_back(only_tensors(item));
    return items;
  }
  if (tree.kind() != Value::Kind::dict) return tree.kind() == Value::Kind::tensor ? tree : Value();
  Dict entries;
  for (const auto& [key, item] : tree.as<Dict>()) entries[key] = only_tensors(item);
  return entries;
}

// A model that is training keeps the layers that the user has put in evaluation mode.
void set_mode(const ModuleRef& module, bool training) {
  if (torch::nn::Module* root = module.module()) {
    if (!training || !root->is_training()) root->train(training);
  } else if (module.script()->hasattr("training")) {
    if (!training || !module.script()->is_training()) module.script()->train(training);
  }
}

class ModelTracing {
 public:
  ModelTracing(const ExportSubject& subject, const ExportExamples& examples,
               const ExportOptions& options, ModelFormat format)
      : module_(subject.module),
        takes_keywords_(examples.kind() == Value::Kind::dict),
        names_(choose_names(".input_names", options.input_names,
                            names_in_tree(only_tensors(examples), "input"))) {
    std::vector<at::Tensor> tensors;
    for_each_tensor(examples, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
    if (module_) subject_.weights = weights_of(*module_);
    place(tensors);
    space_ = space_of(std::move(tensors), names_, options);
    const auto call = subject.call ? subject.call : call_of_script(*module_->script());
    subject_.call = [call, &examples](const std::vector<at::Tensor>& inputs) {
      return call(with_tensors(examples, inputs));
    };
    subject_.keeps_whole = format == ModelFormat::onnx ? onnx::has_rule : is_in_python;
    subject_.is_for_training = subject_.enables_gradients = format == ModelFormat::pt2;
    subject_.inputs_require_grad = subject_.is_for_training;
    subject_.has_unknown_mode = !module_;
    guesses_batch_ = options.axes.empty() && options.dynamic_batch;
  }

  ExportGraphs make(bool with_training) {
    ExportGraphs made{.device = subject_.device};
    made.evaluation = in_mode(false, made.evidence);
    if (!with_training || !module_) return made;
    const size_t count = subject_.weights.size();
    register_found(made.evaluation);
    std::vector<Evidence> unused;
    try {
      made.training = in_mode(true, unused);
    } catch (const Error& error) {
      refuse("in training mode, ", error.what(), ". With .training = false, the file holds only ",
             "evaluation mode");
    }
    register_found(*made.training);
    // Both graphs must list the same weights.
    return subject_.weights.size() == count ? std::move(made) : make(with_training);
  }

 private:
  // Examples go to the model's device, unless some are there, and so are placed with care.
  void place(std::vector<at::Tensor>& examples) {
    const auto is_away = [](const at::Tensor& tensor) { return !tensor.is_cpu(); };
    if (const auto away = std::ranges::find_if(examples, is_away); away != examples.end()) {
      subject_.device = away->device();
    } else if (!subject_.weights.empty()) {
      subject_.device = subject_.weights[0].tensor.device();
      for (at::Tensor& example : examples) example = example.to(subject_.device);
    }
  }

  // Takes on the parameters and buffers that no module has registered.
  void register_found(const graph::BoundGraph& model) {
    for (size_t i = subject_.weights.size(); i < model.weights.size(); ++i) {
      const WeightRole role = model.graph.weights[i].role;
      if (role == WeightRole::constant) continue;
      subject_.weights.push_back(
          {role, concat("unregistered_", subject_.weights.size()), model.weights[i]});
    }
  }

  // The first call also fills what the model computes only once. A model that takes a gradient in
  // its forward pass needs autograd, and one with an `out=` operator cannot have it.
  void try_examples(bool training) {
    const auto failure = [&]() -> std::string {
      try {
        ProbeSet(subject_, space_).trace(space_.example_sizes(), ProbeValues::example);
        return "";
      } catch (const ModelFailure& error) {
        return error.what();
      }
    };
    // A batch norm cannot train on an example of one sample.
    if (failure().empty() || training) return;
    subject_.enables_gradients = true;
    subject_.inputs_require_grad = !subject_.inputs_require_grad;
    if (const std::string text = failure(); !text.empty()) refuse("with the examples, ", text);
  }

  graph::BoundGraph in_mode(bool training, std::vector<Evidence>& evidence) {
    const std::vector<std::string> before =
        module_ ? evaluating_modules(*module_) : std::vector<std::string>();
    const auto restore = c10::make_scope_exit([&] {
      if (module_) set_evaluating_modules(*module_, before);
    });
    if (module_) set_mode(*module_, training);

    try_examples(training);
    if (std::exchange(guesses_batch_, false)) find_batch_axes(subject_, space_);
    ProbeSet probes(subject_, space_);
    Generalized made = search_sizes(probes);
    graph::ModelGraph& graph = made.model.graph;
    if (graph.outputs.empty()) refuse("expected the model to return a tensor, got none");
    graph.signature.takes_keywords = takes_keywords_;
    rename_ports(graph.inputs, names_);
    rename_ports(graph.outputs, names_in_tree(graph.signature.result, "output"));
    add_layers(graph, module_);
    if (module_ && subject_.is_for_training) place_nodes(made, probes, *module_);
    graph::find_spent_slots(graph.body);
    evidence = prove_graph(made.model, probes);
    return std::move(made.model);
  }

  std::optional<ModuleRef> module_;
  bool takes_keywords_;
  bool guesses_batch_ = false;
  std::vector<std::string> names_;
  TraceSubject subject_;
  InputSpace space_;
};

}  // namespace

ExportGraphs trace_model(const ExportSubject& subject, const ExportExamples& examples,
                         const ExportOptions& options, ModelFormat format) {
  return ModelTracing(subject, examples, options, format)
      .make(format == ModelFormat::pt2 && options.training);
}

}  // namespace firesteel::detail::exporting

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/core/refusal.h"
#include "firesteel/exported/exported_call.h"
#include "firesteel/exported/exported_programs.h"
#include "firesteel/exporter/model_source.h"
#include "firesteel/exporter/port_names.h"
#include "firesteel/graph/rewrite/rewrites.h"

namespace firesteel::detail::exporting {
namespace {

const std::vector<graph::SlotSize>& sizes_of_input(const graph::ModelGraph& graph, size_t input) {
  return graph.body.types[graph.inputs[input].value.slot].sizes;
}

// The file has made its own axes dynamic, so the options can only name and narrow them.
void name_axes(graph::ModelGraph& graph, const ExportOptions& options) {
  constexpr std::string_view kHowToFree =
      "; export the model from Python with torch.export.Dim.DYNAMIC for it in dynamic_shapes";
  const std::vector<std::string> names = names_of_ports(graph.inputs);
  for (const auto& [name, axes] : options.axes) {
    const auto& sizes = sizes_of_input(graph, find_name(".axes", name, names));
    if (axes.size() > sizes.size())
      refuse("expected at most ", sizes.size(), " axes for ", in_quotes(name), ", got ",
             axes.size());
    for (size_t dim = 0; dim < axes.size(); ++dim) {
      if (axes[dim].empty()) continue;
      const std::optional<size_t> symbol = sizes[dim].symbol;
      if (!symbol) {
        refuse("the axis ", in_quotes(axes[dim]), " cannot be dynamic: its .pt2 file has fixed ",
               "dimension ", dim, " of ", in_quotes(name), " at ", sizes[dim].example, kHowToFree);
      }
      graph.symbols[*symbol].name = axes[dim];
    }
  }
  apply_limits(graph.symbols, options);

  const auto has_name = [](const graph::SizeSymbol& symbol) { return !symbol.name.empty(); };
  if (!options.dynamic_batch || std::ranges::any_of(graph.symbols, has_name)) return;
  for (size_t i = 0; i < names.size(); ++i) {
    if (graph.inputs[i].dtype == at::ScalarType::Undefined || graph.inputs[i].sizes.empty())
      continue;
    refuse("the batch cannot be dynamic: the model's .pt2 file has fixed dimension 0 of ",
           in_quotes(names[i]), " at ", graph.inputs[i].sizes[0].min, kHowToFree,
           ", or set .dynamic_batch = false (--fixed-batch for firesteel export)");
  }
}

graph::BoundGraph program_in(const ExportedModuleImpl& model, const std::vector<bool>& modes,
                             const ExportOptions& options) {
  graph::BoundGraph program = model.programs().bound_graph(modes[0]);
  graph::ModelGraph& graph = program.graph;
  graph::fix_modes(graph, modes);
  rename_ports(graph.inputs,
               choose_names(".input_names", options.input_names, names_of_ports(graph.inputs)));
  name_axes(graph, options);
  return program;
}

// Empty if the model cannot train, as one that Python exported in evaluation mode may not.
std::optional<std::vector<bool>> training_modes(const ExportedModuleImpl& model) {
  std::vector<bool> modes = model.modes_for(true);
  if (model.is_training()) {
    const auto modules = model.named_modules("", /*include_self=*/false);
    for (size_t i = 1; i < modes.size(); ++i)
      modes[i] = modules[model.graph().layers[i].name]->is_training();
  }
  const auto is_barred = [&](const graph::ModeObstacle& one) {
    return modes[one.layer] == one.bars_training;
  };
  if (std::ranges::any_of(model.graph().obstacles, is_barred)) return {};
  return modes;
}

graph::ModelValues made_up_inputs(const ExportGraphs& made, int64_t integer) {
  const graph::ModelGraph& graph = made.evaluation.graph;
  const at::Generator generator = at::detail::createCPUGenerator(/*seed_val=*/1);
  graph::ModelValues inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const c10::ScalarType dtype = graph.inputs[i].dtype;
    std::vector<int64_t> sizes;
    for (const graph::SlotSize& size : sizes_of_input(graph, i)) sizes.push_back(size.example);
    if (dtype == at::ScalarType::Undefined) {
      inputs.emplace_back(sizes.at(0));
    } else {
      const at::Tensor values =
          isFloatingType(dtype) ? at::rand(sizes, generator) : at::full(sizes, integer);
      inputs.emplace_back(values.to(made.device, dtype));
    }
  }
  return inputs;
}

// One run shows which results are views, and gives what the rewritten graph is compared with.
Evidence observe_run(ExportGraphs& made, graph::ModelValues inputs) {
  graph::ModelGraph& graph = made.evaluation.graph;
  std::map<const graph::ModelNode*, graph::ModelBody*> bodies;
  for (graph::ModelNode& node : graph.body.nodes) bodies[&node] = &graph.body;
  for_each_node(graph.body, [&](graph::ModelNode& node) {
    for (graph::ModelBody& body : node.bodies) {
      for (const graph::ModelNode& inner : body.nodes) bodies[&inner] = &body;
    }
  });
  const auto note_aliases = [&](const graph::ModelNode& node, const graph::ModelValues& slots) {
    for (const graph::Slot slot : node.results) {
      if (slot != graph::kNoSlot)
        bodies.at(&node)->types[slot].is_alias = is_alias_in(node, slot, slots);
    }
  };
  graph::ModelValues outputs = run_graph(made.evaluation, inputs, made.device, note_aliases);
  return {std::move(inputs), std::move(outputs),
          "the model gives other results once its writes in place are taken out"};
}

Evidence observe_without_examples(ExportGraphs& made) {
  try {
    return observe_run(made, made_up_inputs(made, 1));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): 1 may be no index, and 0 is tried next.
  }
  try {
    return observe_run(made, made_up_inputs(made, 0));
  } catch (const Error& error) {
    refuse("the model needs examples, since it fails on inputs of zeros and of ones, in ",
           error.what());
  }
}

}  // namespace

ExportGraphs copy_model(const ExportedModuleImpl& model, const ExportExamples& examples,
                        const ExportOptions& options, ModelFormat format) {
  model.check_mode(false);
  ExportGraphs made{program_in(model, model.modes_for(false), options)};
  const std::vector<at::Tensor> weights = model.programs().tensors();
  if (!weights.empty()) made.device = weights[0].device();
  const graph::ModelGraph& own = *model.programs().in_mode(false).graph;
  graph::ModelValues inputs;
  if (!examples.is_null()) {
    inputs = examples.kind() == Value::Kind::dict
                 ? inputs_by_name(own, examples.as<Dict>())
                 : inputs_by_position(own, examples.as<std::vector<at::Tensor>>());
    for (c10::IValue& input : inputs) {
      if (input.isTensor()) input = input.toTensor().to(made.device);
    }
    check_inputs(own, inputs, made.device, model.programs().floats);
  }
  if (format == ModelFormat::onnx) {
    const at::NoGradGuard no_grad;
    made.evidence = {examples.is_null() ? observe_without_examples(made)
                                        : observe_run(made, inputs)};
  } else if (const auto modes = options.training ? training_modes(model) : std::nullopt) {
    made.training = program_in(model, *modes, options);
  }
  return made;
}

ExportGraphs trace_copied(ExportedModuleImpl& model, const ExportGraphs& copied) {
  const graph::ModelGraph& graph = copied.evaluation.graph;
  ExportOptions options{.input_names = names_of_ports(graph.inputs), .dynamic_batch = false};
  Dict examples;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    examples[model.inputs()[i].name] = value_of_output(copied.evidence[0].inputs[i]);
    for (const auto& [example, symbol] : sizes_of_input(graph, i)) {
      const graph::SizeSymbol axis = symbol ? graph.symbols[*symbol] : graph::SizeSymbol();
      options.axes[graph.inputs[i].name].push_back(axis.name);
      if (symbol)
        options.limits[axis.name] = {std::max<int64_t>(axis.range.min, 1), axis.range.max,
                                     axis.step};
    }
  }
  const ExportSubject subject{[&](const Value& inputs) { return model.forward(inputs.as<Dict>()); },
                              model};
  ExportGraphs traced = trace_model(subject, examples, options, ModelFormat::onnx);
  traced.evaluation.graph.conditions = graph.conditions;
  return traced;
}

}  // namespace firesteel::detail::exporting

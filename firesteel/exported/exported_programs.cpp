#include "firesteel/exported/exported_programs.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <unordered_map>

#include "firesteel/core/refusal.h"
#include "firesteel/exported/exported_call.h"
#include "firesteel/formats/pt2/pt2_file.h"
#include "firesteel/optim/ties.h"
#include "firesteel/train/activation_checkpoint.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kHowToExportBothModes =
    "export both modes into one file: torch.export.pt2_archive._package.package_pt2(\"model.pt2\", "
    "exported_programs={\"train\": export(model.train(), inputs), \"eval\": export(model.eval(), "
    "inputs)})";

std::vector<ExportedTensor> described(const std::vector<graph::ModelPort>& ports) {
  std::vector<ExportedTensor> all;
  for (const graph::ModelPort& port : ports) {
    ExportedTensor& tensor = all.emplace_back(ExportedTensor{port.name, port.dtype});
    if (port.dtype == c10::ScalarType::Undefined) continue;
    for (const auto& [min, max] : port.sizes) tensor.sizes.push_back({min, max});
  }
  return all;
}

bool fits_pattern(std::string_view name, std::string_view pattern) {
  return std::ranges::equal(c10::split(name, '.'), c10::split(pattern, '.'),
                            [](auto part, auto wanted) { return wanted == "*" || part == wanted; });
}

c10::Device device_of(const BoundProgram& program, const graph::ModelValues& inputs) {
  for (size_t i = 0; i < program.weights.size(); ++i) {
    if (program.graph->weights[i].role != graph::ModelWeight::Role::constant)
      return program.weights[i].device();
  }
  for (const c10::IValue& input : inputs) {
    if (input.isTensor() && !input.toTensor().is_cpu()) return input.toTensor().device();
  }
  return c10::kCPU;
}

// A decomposed graph changes nothing in place, and returns the new values. They go into the memory
// alone, since the backward pass may have saved the tensor and does not need its old values.
void apply_mutations(const graph::ModelRun& run, const graph::ModelValues& slots,
                     const graph::ModelValues& results) {
  const at::NoGradGuard no_grad;
  for (const auto& [target, output] : run.graph->mutations) {
    const at::Tensor& tensor = slots[target].toTensor();
    if (!tensor.is_same(results[output].toTensor()))
      tensor.variable_data().copy_(results[output].toTensor());
  }
}

void cast_types(graph::ModelBody& body, c10::ScalarType floats) {
  for (graph::SlotType& type : body.types) {
    if (isFloatingType(type.dtype)) type.dtype = floats;
  }
  for (graph::ModelNode& node : body.nodes) {
    for (graph::ModelBody& inner : node.bodies) cast_types(inner, floats);
  }
}

}  // namespace

ExportedPrograms::ExportedPrograms(const std::filesystem::path& path,
                                   const ExportedOptions& options)
    : file_name(path.filename().string()),
      differentiates_functions(options.differentiate_functions) {
  pt2::Pt2File file = pt2::read_pt2(path, options.program, options.operators);
  for (pt2::Pt2Program& program : file.programs) {
    if (names_dtype.empty()) names_dtype = program.names_dtype;
    all.push_back({std::make_shared<graph::ModelGraph>(std::move(program.graph)),
                   std::move(program.weights)});
  }
  inputs = described(all[0].graph->inputs);
  outputs = described(all[0].graph->outputs);
  extra_files = std::move(file.extra_files);
}

std::vector<at::Tensor> ExportedPrograms::tensors() const {
  std::vector<at::Tensor> tensors;
  for (const BoundProgram& program : all)
    tensors.insert(tensors.end(), program.weights.begin(), program.weights.end());
  return each_once(std::move(tensors));
}

void ExportedPrograms::replace_tensors(c10::function_ref<at::Tensor(const at::Tensor&)> make) {
  const std::vector<at::Tensor> before = tensors();
  std::unordered_map<const c10::TensorImpl*, at::Tensor> made;
  for (const at::Tensor& tensor : before) made[tensor.unsafeGetTensorImpl()] = make(tensor);
  for (BoundProgram& program : all) {
    for (at::Tensor& weight : program.weights) weight = made.at(weight.unsafeGetTensorImpl());
  }
}

graph::BoundGraph ExportedPrograms::bound_graph(bool training) const {
  graph::BoundGraph model{*in_mode(training).graph, in_mode(training).weights};
  if (!floats) return model;
  cast_types(model.graph.body, *floats);
  for (auto* ports : {&model.graph.inputs, &model.graph.outputs}) {
    for (graph::ModelPort& port : *ports) {
      if (isFloatingType(port.dtype)) port.dtype = *floats;
    }
  }
  return model;
}

void ExportedPrograms::check_modes(const std::vector<bool>& is_training) const {
  for (const auto& [layer, bars_training, reason] : in_mode(is_training[0]).graph->obstacles) {
    if (is_training[layer] != bars_training) continue;
    if (bars_training) {
      refuse("it cannot run in training mode, since it was exported in evaluation mode, and ",
             reason, ". Call model.train() before the export, or ", kHowToExportBothModes);
    }
    refuse("it cannot run in evaluation mode, since ", reason, ". To evaluate it, ",
           kHowToExportBothModes);
  }
}

graph::ModelValues ExportedPrograms::run(std::vector<bool> is_training,
                                         const graph::ModelValues& inputs) const {
  check_modes(is_training);
  const BoundProgram& program = in_mode(is_training[0]);
  const graph::ModelGraph& graph = *program.graph;
  const graph::ModelRun run{program.graph,          device_of(program, inputs),
                            std::move(is_training), differentiates_functions,
                            program.segments,       run_checkpointed};
  check_inputs(graph, inputs, run.device, floats);

  graph::ModelValues slots(graph.body.input_count);
  for (size_t i = 0; i < inputs.size(); ++i) slots[graph.inputs[i].value.slot] = inputs[i];
  for (size_t i = 0; i < program.weights.size(); ++i) {
    const at::Tensor& weight = program.weights[i];
    const bool follows = graph.weights[i].role == graph::ModelWeight::Role::constant &&
                         weight.device() != run.device;
    slots[graph.weights[i].slot] = follows ? weight.to(run.device) : weight;
  }
  const graph::ModelValues results = run.run(graph.body, slots);
  apply_mutations(run, slots, results);
  for (const size_t counter : graph.idle_counters) {
    if (run.is_training[graph.weights[counter].layer]) program.weights[counter].add_(1);
  }

  graph::ModelValues outputs;
  outputs.reserve(graph.outputs.size());
  for (const graph::ModelPort& port : graph.outputs) outputs.push_back(results[port.value.slot]);
  return outputs;
}

void ExportedPrograms::checkpoint_activations(const std::vector<std::string>& patterns) {
  const std::vector<graph::ModelLayer>& layers = all[0].graph->layers;
  std::vector<bool> is_chosen(layers.size());
  for (const std::string& pattern : patterns) {
    bool fits_any = false;
    std::vector<std::string> running;
    for (size_t i = 1; i < layers.size(); ++i) {
      if (layers[i].type.empty()) continue;
      running.push_back(layers[i].name);
      if (fits_pattern(layers[i].name, pattern)) is_chosen[i] = fits_any = true;
    }
    if (!fits_any) {
      fail("checkpoint_activations", "expected the name of a layer that ", file_name,
           running.empty() ? " calls (it calls none)" : " calls, such as " + quoted_list(running),
           ", got ", in_quotes(pattern),
           "; for the layers of a ModuleList, add \".*\" to its name");
    }
  }
  for (BoundProgram& program : all)
    program.segments =
        std::make_shared<graph::ModelSegments>(find_segments(*program.graph, is_chosen));
  ++revision;
}

}  // namespace firesteel::detail

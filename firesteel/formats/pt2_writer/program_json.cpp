#include "firesteel/formats/pt2_writer/program_json.h"

#include <torch/version.h>

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/formats/pt2_writer/body_json.h"
#include "firesteel/formats/pt2_writer/example_file.h"
#include "firesteel/formats/pt2_writer/guard_code.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

using WeightRole = graph::ModelWeight::Role;

// Nothing that is written is newer than PyTorch 2.9.
constexpr int64_t kSchemaMinor = 14;
constexpr int64_t kAtenOpset = 10;

Dict weight_spec(const graph::ModelWeight& weight, const std::string& name) {
  Dict fields{{"arg", tagged("name", name)}};
  const std::string kind = weight.role == WeightRole::parameter  ? "parameter"
                           : weight.role == WeightRole::constant ? "tensor_constant"
                                                                 : "buffer";
  fields[kind + "_name"] = weight.name;
  if (kind == "buffer") fields["persistent"] = weight.role == WeightRole::buffer;
  return tagged(kind, std::move(fields));
}

class Pt2ProgramWriter {
 public:
  explicit Pt2ProgramWriter(const graph::ModelGraph& graph) : graph_(graph) {}

  ProgramFiles write() && {
    write_inputs();
    body_.write_nodes();
    write_outputs();
    Dict module{
        {"module_call_graph", modules()},
        {"metadata", Dict{{"custom", write_json(tagged(kOwnKey, own_facts()))}}},
        {"treespec_namedtuple_fields", form_.named_tuples},
        {"signature", Dict{{"input_specs", input_specs_}, {"output_specs", output_specs_}}}};
    module["graph"] = std::move(body_).finish(std::move(inputs_), std::move(outputs_));
    Dict program{{"schema_version", Dict{{"major", kSchemaMajor}, {"minor", kSchemaMinor}}},
                 {"torch_version", TORCH_VERSION},
                 {"opset_version", Dict{{"aten", kAtenOpset}}},
                 {"verifiers", Value::List{"TRAINING"}},
                 {"range_constraints", sizes_.range_constraints(form_.has_recorded_inputs)},
                 {"guards_code", guards_of(graph_, form_)}};
    program["graph_module"] = std::move(module);
    return {write_json(std::move(program)), example_file(graph_, form_, sizes_)};
  }

 private:
  // Python wants the parameters first, then the buffers, the constants and the user's inputs.
  void write_inputs() {
    std::vector<std::string> leaf_names;
    leaf_names.reserve(form_.inputs.size());
    for (const CallForm::Leaf& leaf : form_.inputs) leaf_names.push_back(names_.take(leaf.path));

    std::vector<graph::ModelWeight> weights = graph_.weights;
    const auto rank = [](const graph::ModelWeight& weight) {
      return weight.role == WeightRole::parameter ? 0 : weight.role == WeightRole::constant ? 2 : 1;
    };
    std::ranges::stable_sort(weights, {}, rank);
    for (const graph::ModelWeight& weight : weights) {
      const std::string name = names_.take(concat("pbc"[rank(weight)], "_", weight.name));
      inputs_.emplace_back(body_.define(weight.slot, name));
      input_specs_.emplace_back(weight_spec(weight, name));
    }

    for (size_t i = 0; i < leaf_names.size(); ++i) {
      const graph::ModelArgument& value = form_.inputs[i].port->value;
      if (value.kind == graph::ModelArgument::Kind::slot) {
        inputs_.emplace_back(body_.define(value.slot, leaf_names[i]));
        input_specs_.emplace_back(tagged("user_input", tagged("arg", inputs_.back())));
      } else {
        inputs_.emplace_back(constant_json(value.constant));
        input_specs_.emplace_back(
            tagged("constant_input", Dict{{"name", leaf_names[i]}, {"value", inputs_.back()}}));
      }
    }
  }

  // The new values of what is changed come first.
  void write_outputs() {
    const ArgumentWriter& arguments = body_.arguments();
    for (const graph::ModelMutation& mutation : graph_.mutations) {
      const Dict value = arguments.json_of(graph_.body.outputs[mutation.output]);
      const auto weight =
          std::ranges::find(graph_.weights, mutation.target, &graph::ModelWeight::slot);
      const bool is_input = weight == graph_.weights.end();
      const std::string kind = is_input                                ? "user_input"
                               : weight->role == WeightRole::parameter ? "parameter"
                                                                       : "buffer";
      const std::string& name = is_input ? arguments.name_of(mutation.target) : weight->name;
      outputs_.emplace_back(value);
      output_specs_.emplace_back(
          tagged(kind + "_mutation", Dict{{"arg", value.at("as_tensor")}, {kind + "_name", name}}));
    }
    for (const graph::ModelArgument& output : form_.outputs) {
      outputs_.emplace_back(arguments.json_of(output));
      output_specs_.emplace_back(tagged("user_output", tagged("arg", outputs_.back())));
    }
  }

  Value::List modules() const {
    const Dict call{{"inputs", Value::List()},
                    {"outputs", Value::List()},
                    {"in_spec", form_.in_spec},
                    {"out_spec", form_.out_spec},
                    {"forward_arg_names", form_.argument_names}};
    Value::List all;
    for (const graph::ModelLayer& layer : graph_.layers)
      all.emplace_back(
          Dict{{"fqn", layer.name}, {"signature", all.empty() ? Value(call) : Value()}});
    return all;
  }

  // What Python does not need, and what `read_program` could not tell from the graph.
  Dict own_facts() const {
    const bool is_training = graph_.layers[0].was_training;
    Value::List others;
    for (const graph::ModelLayer& layer : graph_.layers) {
      if (layer.was_training != is_training) others.emplace_back(layer.name);
    }
    Dict names;
    for (const auto& [port, path] : form_.inputs) names[path] = port->name;
    return {{"is_training", is_training}, {"in_other_mode", others}, {"input_names", names}};
  }

  const graph::ModelGraph& graph_;
  CallForm form_{graph_};
  PythonNames names_;
  SizeWriter sizes_{graph_};
  BodyWriter body_{graph_, graph_.body, names_, sizes_, ModuleStack(graph_)};
  Value::List inputs_;
  Value::List input_specs_;
  Value::List outputs_;
  Value::List output_specs_;
};

}  // namespace

ProgramFiles program_files(const graph::ModelGraph& graph) {
  require_python_attributes(graph);
  return Pt2ProgramWriter(graph).write();
}

}  // namespace firesteel::detail::pt2

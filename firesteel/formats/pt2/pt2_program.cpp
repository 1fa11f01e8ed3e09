#include "firesteel/formats/pt2/pt2_program.h"

#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/formats/pt2/pt2_nodes.h"
#include "firesteel/formats/pt2/pt2_sizes.h"
#include "firesteel/formats/pt2/pt2_trees.h"
#include "firesteel/graph/model/analysis.h"
#include "firesteel/graph/model/modes.h"

namespace firesteel::detail::pt2 {
namespace {

using graph::ModelWeight;

void check_schema(const Dict& program) {
  const Dict& version = object_at(program, "schema_version");
  if (version.get<int64_t>("major") == kSchemaMajor) return;
  const Value* torch = program.find("torch_version");
  refuse("it has the schema ", version.get<int64_t>("major"), ".", version.get<int64_t>("minor"),
         torch == nullptr ? "" : " of PyTorch " + in_quotes(torch->as<std::string>()),
         ", and Firesteel reads the schema ", kSchemaMajor, ", which PyTorch 2.9 to 2.14 write");
}

// The type of the device of the first input that is not on the CPU.
std::string home_device(const Dict& body) {
  for (const Value& input : list_at(body, "inputs")) {
    const Tagged tagged(input);
    if (tagged.tag != "as_tensor") continue;
    const Dict& meta =
        object_at(object_at(body, "tensor_values"), text_at(tagged.value.as<Dict>(), "name"));
    const std::string& type = text_at(object_at(meta, "device"), "type");
    if (type != "cpu") return type;
  }
  return "cpu";
}

// The name in the file of a tensor or a computed number, and nothing for a constant.
std::string value_name(const Value& argument) {
  const Tagged tagged(argument);
  if (tagged.tag == "as_tensor") return text_at(tagged.value.as<Dict>("a tensor"), "name");
  if (tagged.tag == "as_name") return tagged.value.as<std::string>("a name");
  return tagged.tag.starts_with("as_sym_") ? value_name(tagged.value) : "";
}

// A model that takes one dict is called with that dict's keys.
void shorten_names(std::vector<graph::ModelPort>& inputs) {
  if (inputs.empty()) return;
  const std::string start = inputs[0].path.substr(0, inputs[0].path.find('.') + 1);
  const auto is_within = [&](const graph::ModelPort& port) { return port.path.starts_with(start); };
  if (!std::ranges::all_of(inputs, is_within)) return;
  for (graph::ModelPort& port : inputs) port.name = port.path.substr(start.size());
}

void require_distinct(const std::vector<graph::ModelPort>& ports) {
  std::set<std::string_view> names;
  for (const graph::ModelPort& port : ports) {
    if (!names.insert(port.name).second)
      refuse("two of its inputs or outputs are called ", in_quotes(port.name));
  }
}

class ProgramReader {
 public:
  explicit ProgramReader(const Dict& program)
      : program_(program),
        module_(object_at(program, "graph_module")),
        body_(object_at(module_, "graph")),
        home_(home_device(body_)),
        own_(module_.contains("metadata") ? own_metadata(object_at(module_, "metadata")) : Dict()) {
  }

  Pt2Graph read(const std::vector<std::string>& namespaces, std::optional<bool> is_training) && {
    for (const Value& module : list_at(module_, "module_call_graph"))
      layers_.add(text_at(module.as<Dict>("a module"), "fqn"));
    read_inputs();
    BodyReader reader(graph_, layers_, home_, namespaces);
    graph_.body = reader.read(body_, names_);
    read_outputs();
    read_sizes(graph_, program_, input_values_, output_values_);
    graph_.signature = record_signature(module_, graph_, std::move(is_fixed_));
    graph::find_spent_slots(graph_.body);
    graph::keep_tables_exact(graph_);
    graph::find_modes(graph_, read_modes(is_training));
    return {std::move(graph_), reader.names_dtype()};
  }

 private:
  const Value::List& specs(std::string_view key, std::string_view of_body) const {
    const Value::List& all = list_at(object_at(module_, "signature"), key);
    if (all.size() != list_at(body_, of_body).size()) {
      refuse("its graph has ", list_at(body_, of_body).size(), " ", of_body, ", and its signature ",
             all.size());
    }
    return all;
  }

  graph::KnownModes read_modes(std::optional<bool> is_training) {
    if (own_.empty()) {
      graph_.layers[0].was_training = is_training.value_or(true);
      return is_training ? graph::KnownModes::model : graph::KnownModes::none;
    }
    const auto listed = own_.get<std::vector<std::string>>("in_other_mode");
    const std::set<std::string> others(listed.begin(), listed.end());
    for (graph::ModelLayer& layer : graph_.layers)
      layer.was_training = own_.get<bool>("is_training") != others.contains(layer.name);
    if (is_training) graph_.layers[0].was_training = *is_training;
    return graph::KnownModes::layers;
  }

  void add_weight(ModelWeight::Role role, const std::string& name, graph::Slot slot) {
    const size_t dot = name.rfind('.');
    if (name.empty() || name.ends_with('.') || !weight_slots_.emplace(name, slot).second)
      refuse("the name of its weight ", in_quotes(name), " is empty, or is used twice");
    const bool has_layer = role != ModelWeight::Role::constant && dot != std::string::npos;
    graph_.weights.push_back({role, name, slot, has_layer ? layers_.add(name.substr(0, dot)) : 0});
  }

  // The graph's inputs are its first slots, in the order of their specs.
  void read_inputs() {
    using enum ModelWeight::Role;
    const std::vector<std::string> paths = input_paths(module_);
    size_t next_path = 0;
    graph::Slot slot = 0;
    for (const Value& item : specs("input_specs", "inputs")) {
      const Tagged spec(item);
      const Dict& fields = spec.value.as<Dict>("an input");
      if (spec.tag == "parameter") {
        add_weight(parameter, text_at(fields, "parameter_name"), slot);
      } else if (spec.tag == "buffer") {
        add_weight(fields.get<bool>("persistent") ? buffer : transient_buffer,
                   text_at(fields, "buffer_name"), slot);
      } else if (spec.tag == "tensor_constant") {
        add_weight(constant, text_at(fields, "tensor_constant_name"), slot);
      } else if (spec.tag == "custom_obj") {
        refuse(in_quotes(text_at(fields, "custom_obj_name")), " is a pickled object of the class ",
               in_quotes(text_at(object_at(fields, "arg"), "class_fqn")),
               ", and reading it would run code");
      } else if (spec.tag == "user_input" || spec.tag == "constant_input") {
        if (next_path == paths.size()) refuse("it has more inputs than names for them");
        add_input(paths[next_path++], fields.at(spec.tag == "user_input" ? "arg" : "value"), slot);
      } else {
        refuse("an input of the kind ", in_quotes(spec.tag), " is not supported");
      }
      ++slot;
    }
    if (next_path != paths.size()) refuse("it has fewer inputs than names for them");
    shorten_names(graph_.inputs);
    // An input's name in C++ need not be one that Python allows.
    for (graph::ModelPort& port : graph_.inputs) {
      const Value* name = own_.empty() ? nullptr : object_at(own_, "input_names").find(port.path);
      if (name != nullptr) port.name = name->as<std::string>("a name");
    }
    require_distinct(graph_.inputs);
  }

  void add_input(const std::string& path, const Value& argument, graph::Slot slot) {
    const std::string value = value_name(argument);
    is_fixed_.emplace_back(value.empty());
    if (value.empty()) return graph_.fixed_inputs.push_back({path, path, names_.read(argument)});
    graph_.inputs.push_back({path, path, {.kind = graph::ModelArgument::Kind::slot, .slot = slot}});
    input_values_.push_back(value);
  }

  void read_outputs() {
    const std::vector<std::string> paths = output_paths(module_);
    graph::Slot index = 0;
    for (const Value& item : specs("output_specs", "outputs")) {
      const Tagged spec(item);
      const Dict& fields = spec.value.as<Dict>("an output");
      if (spec.tag == "user_output") {
        if (graph_.outputs.size() == paths.size())
          refuse("it has more outputs than names for them");
        const std::string& path = paths[graph_.outputs.size()];
        graph_.outputs.push_back(
            {path, path, {.kind = graph::ModelArgument::Kind::slot, .slot = index}});
        output_values_.push_back(value_name(fields.at("arg")));
      } else if (spec.tag == "buffer_mutation" || spec.tag == "parameter_mutation") {
        const std::string& name = text_at(fields, spec.tag.substr(0, spec.tag.find('_')) + "_name");
        if (!weight_slots_.contains(name))
          refuse("it changes ", in_quotes(name), ", which it does not have");
        graph_.mutations.push_back({weight_slots_[name], index});
      } else if (spec.tag == "user_input_mutation") {
        const graph::Slot slot = names_.slot_of(text_at(fields, "user_input_name"));
        if (slot >= graph_.body.input_count) refuse("it changes an input that it does not have");
        graph_.mutations.push_back({slot, index});
      } else {
        refuse("an output of the kind ", in_quotes(spec.tag),
               " is not supported; export the forward pass alone");
      }
      ++index;
    }
    require_distinct(graph_.outputs);
  }

  const Dict& program_;
  const Dict& module_;
  const Dict& body_;
  std::string home_;
  Dict own_;  // What Firesteel has recorded, if it wrote the file.
  graph::ModelGraph graph_;
  LayerTree layers_{graph_.layers};
  SlotNames names_{home_};
  std::map<std::string, graph::Slot> weight_slots_;
  Value::List is_fixed_;  // For each of the user's inputs.
  std::vector<std::string> input_values_;
  std::vector<std::string> output_values_;
};

}  // namespace

Pt2Graph read_program(const Dict& program, const std::vector<std::string>& namespaces,
                      std::optional<bool> is_training) {
  check_schema(program);
  return ProgramReader(program).read(namespaces, is_training);
}

}  // namespace firesteel::detail::pt2

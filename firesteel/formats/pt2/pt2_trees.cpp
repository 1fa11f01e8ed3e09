#include "firesteel/formats/pt2/pt2_trees.h"

#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

constexpr size_t kMostPathBytes = 1000;

const Dict& call_signature(const Dict& graph_module) {
  const Value::List& modules = list_at(graph_module, "module_call_graph");
  if (modules.empty()) refuse("it does not describe the model's inputs and outputs");
  return object_at(modules[0].as<Dict>("a module"), "signature");
}

// The JSON of `[version, tree]`.
Dict tree_at(const Dict& signature, std::string_view key) {
  const Value parsed = parse_json(text_at(signature, key));
  const Value::List& parts = parsed.as<Value::List>(key);
  if (parts.size() != 2 || parts[0].as<int64_t>("a version") != 1)
    refuse("its ", key, " is not of version 1");
  return parts[1].as<Dict>(key);
}

// The keys that the node's context lists, in whichever way its type has them. Null if it has none.
Value listed_keys(const Dict& tree, const Dict& graph_module) {
  Value context = tree.at("context");
  if (context.kind() == Value::Kind::string) {
    const std::string text = context.as<std::string>();
    if (text_at(tree, "type") == "collections.namedtuple") {
      const Value* types = graph_module.find("treespec_namedtuple_fields");
      const Value* fields = types == nullptr ? nullptr : types->as<Dict>().find(text);
      return fields == nullptr ? Value() : fields->as<Dict>().at("field_names");
    }
    if (!text.starts_with('[')) return {};
    context = parse_json(text);
  }
  if (context.kind() == Value::Kind::dict) {  // Of a defaultdict.
    const Value* keys = context.as<Dict>().find("dict_context");
    return keys == nullptr ? Value() : *keys;
  }
  const bool is_dataclass = context.kind() == Value::Kind::list &&
                            !context.as<Value::List>().empty() &&
                            context.as<Value::List>()[0].kind() == Value::Kind::list;
  return is_dataclass ? context.as<Value::List>()[0] : context;
}

std::vector<std::string> keys_of(const Value& listed, size_t count) {
  const bool fits = listed.kind() == Value::Kind::list && listed.as<Value::List>().size() >= count;
  std::vector<std::string> keys;
  for (size_t i = 0; i < count; ++i) {
    const Value key = fits ? listed.as<Value::List>()[i] : Value(i);
    keys.push_back(key.kind() == Value::Kind::string ? key.as<std::string>() : write_json(key));
  }
  return keys;
}

void add_paths(const Dict& tree, const std::string& path, const Value& listed,
               const Dict& graph_module, std::vector<std::string>& paths) {
  if (path.size() > kMostPathBytes)
    refuse("the name ", in_quotes(path), " is longer than ", kMostPathBytes, " bytes");
  if (tree.at("type").is_null()) return paths.push_back(path.empty() ? "0" : path);
  const Value::List& children = list_at(tree, "children_spec");
  const std::vector<std::string> keys =
      keys_of(listed.is_null() ? listed_keys(tree, graph_module) : listed, children.size());
  for (size_t i = 0; i < children.size(); ++i) {
    add_paths(children[i].as<Dict>("a tree"), path.empty() ? keys[i] : concat(path, ".", keys[i]),
              {}, graph_module, paths);
  }
}

Value::List names_of_ports(const std::vector<graph::ModelPort>& ports) {
  Value::List names;
  for (const graph::ModelPort& port : ports) names.emplace_back(port.name);
  return names;
}

}  // namespace

std::vector<std::string> input_paths(const Dict& graph_module) {
  const Dict& signature = call_signature(graph_module);
  const Dict tree = tree_at(signature, "in_spec");
  const Value::List& parts = list_at(tree, "children_spec");
  if (parts.size() != 2) refuse("its inputs are not a pair of positional and named ones");
  const Value* names = signature.find("forward_arg_names");
  std::vector<std::string> paths;
  add_paths(parts[0].as<Dict>("a tree"), "", names == nullptr ? Value() : *names, graph_module,
            paths);
  add_paths(parts[1].as<Dict>("a tree"), "", {}, graph_module, paths);
  return paths;
}

std::vector<std::string> output_paths(const Dict& graph_module) {
  std::vector<std::string> paths;
  add_paths(tree_at(call_signature(graph_module), "out_spec"), "", {}, graph_module, paths);
  return paths;
}

graph::PythonSignature record_signature(const Dict& graph_module, const graph::ModelGraph& graph,
                                        Value::List is_fixed) {
  const Dict& signature = call_signature(graph_module);
  const Value* names = signature.find("forward_arg_names");
  Dict recorded{{"in_spec", signature.at("in_spec")},
                {"out_spec", signature.at("out_spec")},
                {"argument_names", names == nullptr || names->is_null() ? Value::List() : *names},
                {"is_fixed", std::move(is_fixed)},
                {"inputs", names_of_ports(graph.inputs)},
                {"outputs", names_of_ports(graph.outputs)}};
  if (const Value* fields = graph_module.find("treespec_namedtuple_fields"))
    recorded["named_tuples"] = *fields;
  const Dict tree = tree_at(signature, "in_spec");
  const Dict& positional = list_at(tree, "children_spec")[0].as<Dict>();
  return {.takes_keywords = list_at(positional, "children_spec").empty(),
          .recorded = std::move(recorded)};
}

}  // namespace firesteel::detail::pt2

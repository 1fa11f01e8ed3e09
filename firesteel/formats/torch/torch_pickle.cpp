#include "firesteel/formats/torch/torch_pickle.h"

#include <set>

#include "firesteel/io/input_file.h"
#include "firesteel/io/memory.h"

namespace firesteel::detail {
namespace {

// For each node, whether it is a tensor or leads to one.
std::vector<bool> find_tensor_holders(const Pickle& pickle) {
  std::vector<std::pair<uint32_t, uint32_t>> edges;  // From a part to what holds it.
  std::vector<uint32_t> pending;
  for (uint32_t index = 0; index < pickle.nodes.size(); ++index) {
    const PickleNode& node = pickle[index];
    if (is_torch_tensor(pickle, node)) pending.push_back(index);
    for (const uint32_t part : {node.arguments, node.state, node.appended}) {
      if (part != 0) edges.emplace_back(part, index);
    }
    for (const uint32_t item : node.items) edges.emplace_back(item, index);
  }
  std::ranges::sort(edges);
  std::vector<bool> holds(pickle.nodes.size());
  while (!pending.empty()) {
    const uint32_t index = pending.back();
    pending.pop_back();
    if (holds[index]) continue;
    holds[index] = true;
    auto edge = std::ranges::lower_bound(edges, std::pair(index, uint32_t{0}));
    for (; edge != edges.end() && edge->first == index; ++edge) pending.push_back(edge->second);
  }
  return holds;
}

class TorchInterpreter {
  using Kind = PickleNode::Kind;

 public:
  TorchInterpreter(const Pickle& pickle, const TorchStorages& storages)
      : pickle_(pickle),
        builder_(pickle, storages),
        holds_tensor_(find_tensor_holders(pickle)),
        is_open_(pickle.nodes.size()),
        budget_(std::min(kMaxValues, 4 * pickle.size + 1024)) {}

  Dict read() {
    const Value root = value(pickle_.root).value_or(Dict());
    Dict entries;
    if (root.kind() == Value::Kind::dict) {
      entries = root.as<Dict>();
    } else if (root.kind() == Value::Kind::list) {  // Named as torch::save names them.
      for (const Value& item : root.as<Value::List>()) entries[concat(entries.size())] = item;
    } else {
      entries["0"] = root;
    }
    if (entries.empty() && passed_over_ != nullptr) {
      refuse("it holds no tensor, only Python objects such as ",
             in_quotes(concat(passed_over_->text, '.', passed_over_->name)),
             ", and no code is run from a file");
    }
    return entries;
  }

 private:
  // A pickle can name one object many times, so a small one can stand for a huge value.
  void spend(size_t values, size_t bytes = 0) {
    values += bytes / sizeof(Value);
    if (values > budget_) refuse("its pickle repeats its parts too often");
    budget_ -= values;
  }

  // The value of a part, which `name` leads to.
  std::optional<Value> below(const std::string& name, uint32_t index) {
    if (depth_ == kMaxNesting) refuse("it nests deeper than ", kMaxNesting, " levels");
    const size_t length = path_.size();
    path_.append(length == 0 ? "" : "/").append(name);
    spend(0, holds_tensor_[index] ? path_.size() : name.size());
    ++depth_;
    std::optional<Value> result = value(index);
    --depth_;
    path_.resize(length);
    return result;
  }

  // Nothing, for what is passed over.
  std::optional<Value> value(uint32_t index) {
    const PickleNode& node = pickle_[index];
    spend(1, node.text.size());
    if (node.kind == Kind::none) return Value();
    if (node.kind == Kind::boolean) return node.integer != 0;
    if (node.kind == Kind::integer) return node.integer;
    if (node.kind == Kind::real) return node.real;
    if (node.kind == Kind::string) return std::string(node.text);
    if (is_torch_tensor(pickle_, node)) return tensor(index);
    if (is_open_[index]) return {};
    is_open_[index] = true;
    std::optional<Value> result;
    if (node.kind == Kind::sequence) {
      result = list(node);
    } else if (is_labelled_value(node)) {
      result = below("", pickle_[node.arguments].items[0]);
    } else if (node.kind != Kind::dict && !holds_tensor_[index]) {
      if (passed_over_ == nullptr) passed_over_ = &node;
    } else if (std::optional<Dict> weights = module_weights(node)) {
      result = std::move(*weights);
    } else {
      result = parts(node);
      // Objects often refer to each other in every direction, so each is read only once.
      if (node.kind == Kind::object) return result;
    }
    is_open_[index] = false;
    return result;
  }

  at::Tensor tensor(uint32_t index) {
    at::Tensor& known = tensors_[index];
    if (known.defined()) return known;
    const auto place = [&] { return path_.empty() ? "" : concat("at ", in_quotes(path_), ", "); };
    try {
      return known = within_memory([&] { return builder_.build(pickle_[index]); });
    } catch (const Error& error) {
      refuse(place(), error.what());
    } catch (const c10::Error& error) {
      refuse(place(), "it has a malformed tensor: ", in_quotes(message_of(error)));
    }
  }

  // LibTorch's pickler wraps lists and dicts in calls that give their types.
  bool is_labelled_value(const PickleNode& node) const {
    return node.kind == Kind::object && !pickle_[node.arguments].items.empty() &&
           (node.text == "torch.jit._pickle" || (node.text == "torch" && node.name == "Size"));
  }

  Value::List list(const PickleNode& node) {
    Value::List items;
    for (const uint32_t item : node.items) {
      items.push_back(below(std::to_string(items.size()), item).value_or(Value()));
    }
    return items;
  }

  // A dict's entries, and those of an object's attributes and arguments that hold tensors.
  Dict parts(const PickleNode& node) {
    Dict entries;
    std::set<uint32_t> added;
    const auto add = [&](std::string name, uint32_t index) {
      std::optional<Value> item = below(name, index);
      if (!item) return;
      while (entries.contains(name)) {
        name += '#';
        spend(1, name.size());
      }
      entries[name] = std::move(*item);
      added.insert(index);
    };
    const auto add_holder = [&](std::string name, uint32_t index) {
      spend(1, name.size());
      if (holds_tensor_[index] && !added.contains(index)) add(std::move(name), index);
    };
    for (size_t i = 0; i + 1 < node.items.size(); i += 2) add(key(node, i), node.items[i + 1]);
    if (const PickleNode& state = pickle_[node.state]; state.kind == Kind::dict) {
      for (size_t i = 0; i + 1 < state.items.size(); i += 2) {
        add_holder(key(state, i), state.items[i + 1]);
      }
    } else {
      add_holder("state", node.state);
    }
    size_t position = 0;
    for (const uint32_t sequence : {node.arguments, node.appended}) {
      for (const uint32_t item : pickle_[sequence].items) {
        add_holder(std::to_string(position++), item);
      }
    }
    return entries;
  }

  // A key that is a tuple or an object goes by its position.
  std::string key(const PickleNode& dict, size_t index) {
    const Kind kind = pickle_.item(dict, index).kind;
    if (kind == Kind::string) return std::string(pickle_.item(dict, index).text);
    const bool plain = kind == Kind::integer || kind == Kind::real || kind == Kind::boolean;
    return plain ? concat(*value(dict.items[index])) : concat('#', index / 2);
  }

  const PickleNode* entry(const PickleNode& dict, std::string_view name) const {
    for (size_t i = 0; i + 1 < dict.items.size(); i += 2) {
      if (pickle_.item(dict, i).text == name) return &pickle_.item(dict, i + 1);
    }
    return nullptr;
  }

  // The dicts in which a module of Python or of TorchScript keeps its weights and its children.
  std::vector<const PickleNode*> module_members(const PickleNode& node,
                                                std::set<std::string_view>& unsaved) {
    const PickleNode& attributes = node.kind == Kind::dict ? node : pickle_[node.state];
    if (attributes.kind != Kind::dict) return {};
    if (node.text.starts_with("__torch__")) return {&attributes};
    std::vector members{entry(attributes, "_parameters"), entry(attributes, "_buffers"),
                        entry(attributes, "_modules")};
    if (std::ranges::count(members, nullptr) > 0) return {};
    spend(attributes.items.size());
    if (const PickleNode* names = entry(attributes, "_non_persistent_buffers_set")) {
      for (const uint32_t name : names->items) {
        spend(1, pickle_[name].text.size());
        unsaved.insert(pickle_[name].text);
      }
    }
    return members;
  }

  // LibTorch saves an optimizer as a module, often beside a real one.
  bool is_optimizer_archive(uint32_t index) const {
    return entry(pickle_[pickle_[index].state], "pytorch_version") != nullptr;
  }

  // What `state_dict()` would return, if `node` is a module.
  std::optional<Dict> module_weights(const PickleNode& node) {
    std::set<std::string_view> unsaved;
    const auto members = module_members(node, unsaved);
    if (members.empty()) return {};
    Dict weights;
    for (const PickleNode* dict : members) {
      for (size_t i = 0; i + 1 < dict->items.size(); i += 2) {
        const std::string name = key(*dict, i);
        spend(1, name.size());
        if (!holds_tensor_[dict->items[i + 1]] || unsaved.contains(name)) continue;
        const std::optional<Value> member = below(name, dict->items[i + 1]);
        if (!member) continue;
        if (member->kind() != Value::Kind::dict || is_optimizer_archive(dict->items[i + 1])) {
          weights[name] = *member;
          continue;
        }
        for (const auto& [inner, weight] : member->as<Dict>()) {
          weights[std::string(name).append(".").append(inner)] = weight;
        }
      }
    }
    return weights;
  }

  const Pickle& pickle_;
  TensorBuilder builder_;
  std::vector<bool> holds_tensor_;
  std::vector<bool> is_open_;  // A reference to one of these is passed over, which ends a cycle.
  std::map<uint32_t, at::Tensor> tensors_;
  const PickleNode* passed_over_ = nullptr;
  std::string path_;
  size_t depth_ = 0;
  size_t budget_;
};

}  // namespace

Dict interpret_torch_pickle(const Pickle& pickle, const TorchStorages& storages) {
  return TorchInterpreter(pickle, storages).read();
}

}  // namespace firesteel::detail

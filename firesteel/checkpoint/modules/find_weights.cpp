#include "firesteel/checkpoint/modules/find_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/checkpoint/modules/tensor_load.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

// Anything in the state but a Dict or a list.
struct StateLeaf {
  std::string name;  // All its keys, joined by dots.
  size_t own_key;    // Where the last of them starts.
  Value value;

  bool is_tensor() const { return value.kind() == Value::Kind::tensor; }
  std::string_view container() const { return std::string_view(name).substr(0, own_key); }
};

// A start of names, after which some are the module's.
struct WeightsPlace {
  std::string prefix;
  std::map<std::string_view, const StateLeaf*> matches;  // By the module's name.
  std::set<TensorIdentity> filled;                       // The module's tensors that these fit.

  auto rank() const { return std::pair(filled.size(), matches.size()); }
  std::string name() const { return prefix.substr(0, prefix.size() - (prefix.empty() ? 0 : 1)); }
};

class WeightsFinder {
 public:
  WeightsFinder(const Dict& targets, const LoadOptions& options)
      : targets_(targets), options_(options) {
    for (const auto& target : targets) wants_average_count_ |= target.first.ends_with("n_averaged");
    // What DataParallel, torch.compile, activation checkpointing and FSDP put into names.
    for (const char* wrapper :
         {".module.", "._orig_mod.", "._checkpoint_wrapped_module.", "._fsdp_wrapped_module."}) {
      const auto has_it = [&](const Dict::Entry& target) {
        return ('.' + target.first).find(wrapper) != std::string::npos;
      };
      if (std::ranges::none_of(targets, has_it)) wrappers_.emplace_back(wrapper);
    }
  }

  FoundWeights find(const Dict& state) {
    add_leaves(state, "");
    if (!options_.under.empty()) return given_place(state);
    const std::vector<WeightsPlace> places = ranked_places();
    if (places.empty()) return {entries_under(""), ""};
    const WeightsPlace& best = choose(places);
    Dict entries = entries_under(best.prefix);
    for (const StateLeaf* leaf : tensors_beside(best)) {
      if (targets_.contains(leaf->name)) refuse_choice({"", best.name()});
      entries[leaf->name] = leaf->value;
    }
    return {std::move(entries), best.name()};
  }

 private:
  std::string unwrapped(const std::string& name) const {
    std::string plain = '.' + name;
    for (const std::string_view wrapper : wrappers_) {
      std::string rest;
      size_t done = 0;
      for (size_t at = 0; (at = plain.find(wrapper, done)) != std::string::npos;) {
        rest.append(plain, done, at - done);
        done = at + wrapper.size() - 1;
      }
      plain = rest.append(plain, done);
    }
    return plain.substr(1);
  }

  static bool is_nested(const Value& value) {
    return value.kind() == Value::Kind::dict || value.kind() == Value::Kind::list;
  }

  void add_leaves(const Dict& dict, const std::string& container) {
    if (is_state_of("module", dict) && dict.contains("parameters")) {
      return add_leaves(flatten_module_state(dict), container);
    }
    Dict renamed;
    bool has_targets = false;
    for (const auto& [key, value] : dict) {
      if (is_nested(value) || !counts(value, key)) continue;
      const std::string name = options_.rename ? options_.rename(key) : key;
      if (renamed.contains(name)) {
        fail("load_state_dict", "rename gives ", in_quotes(name),
             " for two entries, the second of them ", in_quotes(key));
      }
      if (!name.empty() || !options_.rename) renamed[name] = value;
      has_targets |= targets_.contains(name);
    }
    // Where a name is there both with a wrapper's part and without, the parts tell copies apart.
    std::set<std::string> plain;
    for (const auto& entry : renamed) plain.insert(unwrapped(entry.first));
    const bool unwrap = plain.size() == renamed.size();
    for (const auto& [name, value] : renamed) {
      leaves_.push_back({container + (unwrap ? unwrapped(name) : name), container.size(), value});
    }
    for (const auto& [key, value] : dict) {
      // `rename` may leave out what lies beside the weights, but not what holds them.
      if (!is_nested(value) || (has_targets && options_.rename && options_.rename(key).empty())) {
        continue;
      }
      add_nested(value, container + key);
    }
  }

  void add_nested(const Value& value, const std::string& name) {
    const NestingGuard guard;
    if (!name.starts_with(options_.under) && !options_.under.starts_with(name)) return;
    // An open window of accumulation has the weights' names and shapes.
    if (name.ends_with(".gradients") && name.find("tracked.accumulator") != std::string::npos)
      return;
    if (value.kind() == Value::Kind::dict) return add_leaves(value.as<Dict>(), name + '.');
    if (value.kind() == Value::Kind::tensor) leaves_.push_back({name, name.rfind('.') + 1, value});
    if (value.kind() != Value::Kind::list) return;
    size_t index = 0;
    for (const Value& item : value.as<Value::List>()) {
      add_nested(item, name + '.' + std::to_string(index++));
    }
  }

  // An epoch or a setting beside the weights is no weight, and nor is the count of a
  // swa_utils.AveragedModel. What a Python module's get_extra_state returns may be one.
  bool counts(const Value& value, std::string_view name) const {
    if (targets_.contains(name)) return true;
    if (value.kind() != Value::Kind::tensor) {
      return name.ends_with("_extra_state") && !value.is_null();
    }
    return !name.ends_with("n_averaged") || wants_average_count_;
  }

  Dict entries_under(const std::string& prefix) const {
    Dict entries;
    for (const StateLeaf& leaf : leaves_) {
      if (!leaf.name.starts_with(prefix)) continue;
      const std::string_view name = std::string_view(leaf.name).substr(prefix.size());
      if (entries.contains(name)) {
        fail("load_state_dict", "the state has ", in_quotes(leaf.name), " twice");
      }
      entries[name] = leaf.value;
    }
    return entries;
  }

  FoundWeights given_place(const Dict& state) const {
    const std::string given = options_.under + (options_.under.ends_with('.') ? "" : ".");
    for (const std::string& prefix : {given, unwrapped(given)}) {
      if (Dict entries = entries_under(prefix); !entries.empty()) {
        return {std::move(entries), options_.under};
      }
    }
    std::vector<std::string> names;
    for (const auto& entry : leaves_.empty() ? state : entries_under(""))
      names.push_back(entry.first);
    fail("load_state_dict", "the state has no tensor under ", in_quotes(options_.under),
         options_.under.find('/') != std::string::npos ? " (join keys with '.')" : "",
         names.empty() ? "" : "; it has ", quoted_list(names));
  }

  // The best comes first.
  std::vector<WeightsPlace> ranked_places() const {
    std::map<std::string_view, WeightsPlace> places;
    for (const StateLeaf& leaf : leaves_) {
      const std::string_view whole = leaf.name;
      for (size_t start = 0; leaf.is_tensor();) {
        const std::string_view name = whole.substr(start);
        if (const Value* target = targets_.find(name)) {
          WeightsPlace& place = places[whole.substr(0, start)];
          place.matches[name] = &leaf;
          const auto& tensor = target->as<at::Tensor>();
          if (!is_batch_count(name) && tensor.sizes() == leaf.value.as<at::Tensor>().sizes()) {
            place.filled.insert(identity_of(tensor));
          }
        }
        start = whole.find('.', start) + 1;
        if (start == 0) break;
      }
    }
    std::vector<WeightsPlace> ranked;
    for (auto& [prefix, place] : places) {
      place.prefix = prefix;
      ranked.push_back(std::move(place));
    }
    std::ranges::stable_sort(ranked, std::greater(), &WeightsPlace::rank);
    return ranked;
  }

  // The tensors that share a Dict with those of `place`, and lack its prefix. One number with a
  // plain name is an epoch or a score, which torch::save takes only as a tensor.
  std::vector<const StateLeaf*> tensors_beside(const WeightsPlace& place) const {
    const std::string_view container = place.matches.begin()->second->container();
    std::vector<const StateLeaf*> beside;
    for (const StateLeaf& leaf : leaves_) {
      if (leaf.container() != container || leaf.name.starts_with(place.prefix) ||
          !leaf.is_tensor()) {
        continue;
      }
      const bool has_owner = leaf.name.find('.', leaf.own_key) != std::string::npos;
      if (has_owner || !leaf.value.is_number()) beside.push_back(&leaf);
    }
    return beside;
  }

  static bool same_weights(const WeightsPlace& a, const WeightsPlace& b) {
    return std::ranges::equal(a.matches, b.matches, [](const auto& x, const auto& y) {
      const auto& tensor = x.second->value.template as<at::Tensor>();
      const auto& other = y.second->value.template as<at::Tensor>();
      const auto plain = [](const at::Tensor& t) { return !t.is_meta() && !t.is_quantized(); };
      return x.first == y.first && plain(tensor) && plain(other) && same_values(tensor, other);
    });
  }

  [[noreturn]] static void refuse_choice(const std::vector<std::string>& names) {
    fail("load_state_dict", "the state has weights for the module under each of ",
         quoted_list(names), "; pass one of them as .under");
  }

  const WeightsPlace& choose(const std::vector<WeightsPlace>& places) const {
    const WeightsPlace& best = places.front();
    // Names that are the module's as they stand win over the same names after a prefix.
    const auto top = std::ranges::find(places, "", &WeightsPlace::prefix);
    const bool in_own_dict = best.matches.begin()->second->own_key > 0;
    if (top != places.end() && (!in_own_dict || top->rank() >= best.rank())) return *top;

    std::set<TensorIdentity> wanted;
    for (const auto& [name, target] : targets_) {
      if (!is_batch_count(name)) wanted.insert(identity_of(target.as<at::Tensor>()));
    }
    // A place that fits in part is a rival too: it may be the one that is meant, with another head.
    const size_t filled = best.filled.size();
    const size_t enough = (filled + 1) / 2;
    std::vector<std::string> names{best.name()};
    for (const WeightsPlace& other : places) {
      if (filled > 0 && &other != &best && other.filled.size() >= enough &&
          !same_weights(best, other)) {
        names.push_back(other.name());
      }
    }
    if (names.size() > 1) refuse_choice(names);
    // Any deep model has a 'conv1.weight' somewhere.
    if (2 * filled <= wanted.size() && !tensors_beside(best).empty()) {
      fail("load_state_dict", "the state has none of the module's names. The nearest are under ",
           in_quotes(best.name()), ", and fit ", filled, " of its ", wanted.size(),
           " tensors; pass that as .under if they are meant, or else .rename");
    }
    return best;
  }

  const Dict& targets_;
  const LoadOptions& options_;
  std::vector<std::string_view> wrappers_;
  std::vector<StateLeaf> leaves_;
  bool wants_average_count_ = false;
};

}  // namespace

FoundWeights find_weights(const Dict& targets, const Dict& state, const LoadOptions& options) {
  return WeightsFinder(targets, options).find(state);
}

}  // namespace firesteel::detail

#include "firesteel/train/capture/model_watch.h"

#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <algorithm>
#include <unordered_set>

#include "firesteel/core/text.h"

namespace firesteel::detail::capture {

std::vector<WeakLeaf> leaves_under(const at::Tensor& loss) {
  std::vector<WeakLeaf> leaves;
  std::vector<const torch::autograd::Node*> open{loss.grad_fn().get()};
  std::unordered_set<const torch::autograd::Node*> visited{nullptr};
  while (!open.empty()) {
    const torch::autograd::Node* const node = open.back();
    open.pop_back();
    if (!visited.insert(node).second) continue;
    if (const auto* const sink = dynamic_cast<const torch::autograd::AccumulateGrad*>(node)) {
      leaves.emplace_back(sink->variable.getIntrusivePtr());
    }
    for (const auto& edge : node->next_edges()) open.push_back(edge.function.get());
  }
  return leaves;
}

void ModelWatch::see(std::string name, const at::Tensor& tensor) {
  if (!tensor.defined()) return;
  const auto leaf = tensor.requires_grad() ? std::optional(leaves_.size()) : std::nullopt;
  if (!known_.emplace(tensor.unsafeGetTensorImpl(), leaf).second) return;
  if (tensor.has_storage())
    seen_in_storage_.emplace(tensor.storage().unsafeGetStorageImpl(), seen_.size());
  seen_.push_back({tensor, std::move(name),
                   tensor.has_storage() ? tensor.storage() : c10::Storage(),
                   tensor.requires_grad()});
  if (tensor.requires_grad()) leaves_.push_back(tensor);
}

void ModelWatch::adopt(const WeakLeaf& leaf) {
  if (auto alive = leaf.lock()) see("a tensor outside the model", at::Tensor(std::move(alive)));
}

ModelWatch::ModelWatch(const ModelView& model, const torch::optim::Optimizer& optimizer)
    : optimized_(parameters_of(optimizer)) {
  see_parameters(model);
  for (size_t i = 0; i < optimized_.size(); ++i) {
    see(concat("parameter ", i), optimized_[i]);
    of_optimizer_.push_back(known_.at(optimized_[i].unsafeGetTensorImpl()));
  }
  see_buffers_and_modules(model);
}

ModelWatch::ModelWatch(std::span<const ModelView> models) {
  for (const ModelView& model : models) {
    see_parameters(model);
    see_buffers_and_modules(model);
  }
}

void ModelWatch::see_parameters(const ModelView& model) {
  for (const auto& item : model.named_parameters())
    see(concat('\'', item.key(), '\''), item.value());
}

void ModelWatch::see_buffers_and_modules(const ModelView& model) {
  if (model.module) {
    for (const auto& item : model.module->named_buffers()) {
      see(concat('\'', item.key(), '\''), item.value());
    }
    auto all = model.module->modules(/*include_self=*/false);
    all.push_back(model.module);
    for (const std::shared_ptr<torch::nn::Module>& module : all) {
      modules_.push_back(module.get());
      if (module.use_count() > 0) owned_.emplace_back(module);
    }
  } else if (model.script) {
    for (const auto& [name, value] : model.script->named_buffers()) {
      see(concat('\'', name, '\''), value);
    }
    for (const torch::jit::Module& child : model.script->modules()) scripts_.push_back(child);
  }
}

bool ModelWatch::has_changed(const torch::optim::Optimizer& optimizer) const {
  auto known = optimized_.begin();
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) {
      if (known == optimized_.end() || !parameter.is_same(*known)) return true;
      ++known;
    }
  }
  return known != optimized_.end() || has_changed();
}

bool ModelWatch::has_changed() const {
  const auto is_gone = [](const auto& module) { return module.expired(); };
  return std::ranges::any_of(owned_, is_gone) || std::ranges::any_of(seen_, [](const Seen& seen) {
           return seen.tensor.requires_grad() != seen.requires_grad ||
                  (seen.storage && !seen.tensor.storage().is_alias_of(seen.storage));
         });
}

void ModelWatch::describe_modes(std::vector<int64_t>& key) const {
  for (const auto& module : modules_) key.push_back(module->is_training());
  for (const torch::jit::Module& script : scripts_) key.push_back(script.is_training());
}

bool ModelWatch::has_module_in_training() const {
  return std::ranges::any_of(modules_, &torch::nn::Module::is_training) ||
         std::ranges::any_of(scripts_, is_in_training);
}

std::optional<c10::Device> ModelWatch::device() const {
  return seen_.empty() ? std::nullopt : std::optional(seen_[0].tensor.device());
}

std::string ModelWatch::name_of(const c10::Storage& storage) const {
  const auto found = seen_in_storage_.find(storage.unsafeGetStorageImpl());
  return found != seen_in_storage_.end() ? printable(seen_[found->second].name) : "";
}

}  // namespace firesteel::detail::capture

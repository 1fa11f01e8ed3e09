// The first run builds a graph only to learn where it meets the rest: inputs, parameters and
// captured tensors alike. One node then stands for the whole segment, with an edge to each of
// those.

#include "firesteel/train/activation_checkpoint.h"

#include <ATen/SequenceNumber.h>
#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <unordered_map>
#include <unordered_set>

#include "firesteel/checkpoint/random_state.h"
#include "firesteel/devices/backend.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/graph/watch/tensor_watch.h"
#include "firesteel/parallel/ranks/sync_batch_norm.h"

namespace firesteel::detail {
namespace {

namespace autograd = torch::autograd;
using autograd::Edge;
using autograd::variable_list;

constexpr std::string_view kCheckpointing = "checkpoint_activations";

// The cache of casts is off in both runs. With it, one run might use a cast from outside the
// segment that the other does not, and the two graphs would differ.
struct AutocastSettings {
  struct OfDevice {
    c10::DeviceType device;
    bool enabled;
    c10::ScalarType type;
  };

  static AutocastSettings current() {
    AutocastSettings settings{at::autocast::is_autocast_cache_enabled()};
    for (const detail::Backend* backend : detail::backends()) {
      const c10::DeviceType device = backend->type();
      settings.devices.push_back({device, at::autocast::is_autocast_enabled(device),
                                  at::autocast::get_autocast_dtype(device)});
    }
    return settings;
  }

  void apply() const {
    at::autocast::set_autocast_cache_enabled(cached);
    for (const auto& [device, enabled, type] : devices) {
      at::autocast::set_autocast_enabled(device, enabled);
      at::autocast::set_autocast_dtype(device, type);
    }
  }

  bool cached;
  std::vector<OfDevice> devices;
};

// Visits each edge by which the graph of `outputs` leads to a node that `is_outside`.
template <class IsOutside, class Visit>
void for_each_exit(const variable_list& outputs, const IsOutside& is_outside, const Visit& visit) {
  std::vector<autograd::Node*> pending;
  std::unordered_set<autograd::Node*> seen;
  const auto enter = [&](autograd::Node* node) {
    if (node != nullptr && seen.insert(node).second) pending.push_back(node);
  };
  for (const at::Tensor& output : outputs) enter(output.grad_fn().get());
  while (!pending.empty()) {
    autograd::Node* node = pending.back();
    pending.pop_back();
    for (Edge& edge : node->next_edges()) {
      if (edge.is_valid() && is_outside(edge)) {
        visit(edge);
      } else {
        enter(edge.function.get());
      }
    }
  }
}

// A tensor with no data of its own, and the shape, type and device of the gradients on `edge`.
at::Tensor stand_in_for(const Edge& edge) {
  const auto& metadata = edge.function->input_metadata(edge.input_nr);
  const auto shape = C10_AS_INTARRAYREF_SLOW(metadata.shape_as_dim_vector());
  return at::empty_strided(shape, std::vector<int64_t>(shape.size()),
                           metadata.options().layout(at::kStrided));
}

struct Rerun : torch::CustomClassHolder {
  Segment segment;
  std::vector<TensorWatch::Use>
      buffers;  // What the first run changed, with the values that it found.
  AutocastSettings autocast = AutocastSettings::current();
  Dict random = random_state_dict();
  std::unordered_map<Edge, size_t> exits;
  std::vector<size_t> differentiable;

  // Each output that has a gradient gets a node of its own, even if it is just an input.
  variable_list run(const variable_list& inputs) const {
    const auto restore =
        c10::make_scope_exit([before = AutocastSettings::current()] { before.apply(); });
    AutocastSettings{false, autocast.devices}.apply();
    const at::AutoGradMode with_grad(true);
    variable_list outputs = segment(inputs);
    for (at::Tensor& output : outputs) {
      if (output.requires_grad()) output = output.alias();
    }
    return outputs;
  }

  variable_list run_again(const variable_list& inputs) const {
    const auto restore =
        c10::make_scope_exit([now = random_state_dict()] { load_random_state_dict(now); });
    load_random_state_dict(random);
    const variable_list all = run(inputs);
    variable_list outputs;
    for (const size_t index : differentiable) {
      if (index >= all.size() || !all[index].requires_grad())
        fail(kCheckpointing,
             "expected the segment to do the same in the backward pass, but its outputs differ");
      outputs.push_back(all[index]);
    }
    return outputs;
  }

  // The exits lead to stand-ins for the moment, so that nothing beyond them runs, hooks included.
  variable_list gradients(const variable_list& outputs,
                          const variable_list& output_gradients) const {
    variable_list sinks(exits.size());
    for (const auto& [edge, index] : exits) sinks[index] = stand_in_for(edge).requires_grad_();
    std::vector<std::pair<Edge*, Edge>> rerouted;
    const auto restore = c10::make_scope_exit([&] {
      for (auto& [place, edge] : rerouted) *place = std::move(edge);
    });
    for_each_exit(
        outputs, [&](const Edge& edge) { return exits.contains(edge); },
        [&](Edge& edge) {
          const at::Tensor& sink = sinks[exits.at(edge)];
          rerouted.emplace_back(&edge, std::exchange(edge, autograd::impl::gradient_edge(sink)));
        });
    variable_list roots;
    variable_list seeds;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!output_gradients[i].defined()) continue;
      roots.push_back(outputs[i]);
      seeds.push_back(output_gradients[i]);
    }
    if (roots.empty()) return variable_list(sinks.size());
    const bool higher_order = at::GradMode::is_enabled();
    return autograd::grad(roots, sinks, seeds, higher_order, higher_order, /*allow_unused=*/true);
  }
};

// Gives the buffers the values that the first run found, until the result is dropped.
auto rewind_buffers(const std::vector<TensorWatch::Use>& buffers) {
  std::vector<std::pair<at::Tensor, at::Tensor>> kept;
  for (const TensorWatch::Use& buffer : buffers) {
    if (buffer.before.sizes() != buffer.tensor.sizes()) continue;
    kept.emplace_back(buffer.tensor, buffer.tensor.detach().clone());
    overwrite(buffer.tensor, buffer.before);
  }
  return c10::make_scope_exit([kept = std::move(kept)] {
    for (const auto& [buffer, value] : kept) overwrite(buffer, value);
  });
}

// A compiler would merge the second run with the first, or start it early, and so keep the
// activations after all. It cannot if the inputs come out of a barrier that also waits for the
// gradients.
void hide_from_compiler(variable_list& inputs, variable_list& gradients) {
  std::vector<at::Tensor*> places;
  variable_list tensors;
  for (variable_list* list : {&inputs, &gradients}) {
    for (at::Tensor& tensor : *list) {
      if (!tensor.defined() || !backend_of(tensor.device()).is_lazy()) continue;
      if (!tensors.empty() && tensor.device() != tensors[0].device()) continue;
      places.push_back(&tensor);
      tensors.push_back(tensor);
    }
  }
  if (tensors.empty()) return;
  const variable_list copies = backend_of(tensors[0].device()).barrier(tensors);
  for (size_t i = 0; i < copies.size(); ++i) {
    if (tensors[i].requires_grad()) {
      autograd::impl::set_gradient_edge(copies[i], autograd::impl::gradient_edge(tensors[i]));
    }
    *places[i] = copies[i];
  }
}

struct FirstRun {
  c10::intrusive_ptr<Rerun> replay;
  variable_list inputs;
  variable_list leaves;
  variable_list outputs;
  bool talks_to_ranks = false;
};

struct CheckpointedSegment : autograd::Function<CheckpointedSegment> {
  static variable_list forward(autograd::AutogradContext* context, at::TensorList /*exits*/,
                               const FirstRun* first) {
    // The leaves are saved so that autograd refuses a backward pass after they have changed.
    variable_list saved = first->inputs;
    saved.insert(saved.end(), first->leaves.begin(), first->leaves.end());
    context->save_for_backward(std::move(saved));
    context->set_materialize_grads(false);
    context->saved_data["inputs"] = std::ssize(first->inputs);
    context->saved_data["replay"] = c10::IValue::make_capsule(first->replay);
    if (first->talks_to_ranks) context->saved_data["awaited"] = awaited_backward_token();
    return first->outputs;
  }

  static variable_list backward(autograd::AutogradContext* context,
                                variable_list output_gradients) {
    const auto replay =
        c10::static_intrusive_pointer_cast<Rerun>(context->saved_data["replay"].toCapsule());
    variable_list inputs = context->get_saved_variables();
    inputs.resize(context->saved_data["inputs"].toInt());
    context->saved_data.erase("awaited");
    hide_from_compiler(inputs, output_gradients);
    const auto restore = rewind_buffers(replay->buffers);
    variable_list gradients = replay->gradients(replay->run_again(inputs), output_gradients);
    gradients.emplace_back();  // For the argument `first`.
    return gradients;
  }
};

int64_t sum_of_versions(const variable_list& tensors) {
  int64_t sum = 0;
  for (const at::Tensor& tensor : tensors) sum += tensor.defined() ? tensor._version() : 0;
  return sum;
}

}  // namespace

variable_list run_checkpointed(Segment segment, const variable_list& inputs) {
  if (!at::GradMode::is_enabled() || StepContext::current().is_exporting) return segment(inputs);
  FirstRun first{c10::make_intrusive<Rerun>(), inputs};
  Rerun& replay = *first.replay;
  replay.segment = std::move(segment);

  for (const at::Tensor& input : inputs) {
    if (input.defined())
      input.grad_fn();  // A view makes its node on demand, and it is no part of the segment.
  }
  const int64_t versions = sum_of_versions(inputs);
  const uint64_t first_node = at::sequence_number::peek();
  TensorWatch watch(TensorWatch::keep_all);
  const int64_t layers = synchronized_layers_run();
  variable_list outputs = replay.run(inputs);
  first.talks_to_ranks = synchronized_layers_run() > layers;
  replay.buffers = watch.writes();
  watch.release();
  if (sum_of_versions(inputs) != versions) {
    fail(kCheckpointing,
         "expected a segment that leaves its inputs as they are, since it runs on them again; got "
         "one that changed them in place");
  }

  const auto is_outside = [&, thread = at::RecordFunction::currentThreadId()](const Edge& edge) {
    const autograd::Node& node = *edge.function;
    return node.sequence_nr() < first_node || node.thread_id() != thread ||
           dynamic_cast<const autograd::AccumulateGrad*>(&node) != nullptr;
  };
  variable_list exits;
  for_each_exit(outputs, is_outside, [&](const Edge& edge) {
    if (!replay.exits.emplace(edge, exits.size()).second) return;
    autograd::impl::set_gradient_edge(exits.emplace_back(stand_in_for(edge)), edge);
    if (const auto* leaf = dynamic_cast<const autograd::AccumulateGrad*>(edge.function.get()))
      first.leaves.push_back(leaf->variable);
  });
  if (exits.empty()) return outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    replay.differentiable.push_back(i);
    first.outputs.push_back(outputs[i].detach());
  }
  const variable_list joined = CheckpointedSegment::apply(at::TensorList(exits), &first);
  for (size_t i = 0; i < joined.size(); ++i) outputs[replay.differentiable[i]] = joined[i];
  return outputs;
}

}  // namespace firesteel::detail

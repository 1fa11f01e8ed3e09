#include "firesteel/backends/cpu/sequence/rules_indexed.h"

#include "firesteel/backends/cpu/sequence/indexed.h"

namespace firesteel::detail::cpu {
namespace {

bool are_indices(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kLong && tensor.is_contiguous();
}

/// The backward pass of the `log_softmax` over the task's classes, if only that needs `gradient`.
std::optional<Follower> following_log_softmax(const Lowering& lowering, const Likelihood& task,
                                              const at::Tensor& gradient) {
  const auto found =
      lowering.follower(gradient, "_log_softmax_backward_data", "grad_output", "output");
  if (!found || !found->result.is_contiguous() || found->result.dim() == 0) return std::nullopt;
  const at::IntArrayRef sizes = found->result.sizes();
  const int64_t axis = c10::maybe_wrap_dim((*found->call)["dim"].toInt(), std::ssize(sizes));
  return sizes[axis] == task.classes && c10::multiply_integers(sizes.slice(axis + 1)) == task.depth
             ? found
             : std::nullopt;
}

bool lower_nll_loss(Lowering& lowering, const Call& call) {
  const at::Tensor in = call.tensor("self");
  const at::Tensor targets = call.tensor("target");
  const at::Tensor weights = call.tensor("weight");
  at::Tensor gradient = call.tensor("grad_output");
  at::Tensor result = call.results[0];
  if (in.dim() < 2 || !are_laid_out({in, weights, result}) || !are_indices(targets) ||
      (gradient.defined() && !is_plain_float(gradient))) {
    return false;
  }
  if (gradient.defined()) gradient = lowering.laid_out(gradient, at::MemoryFormat::Contiguous);
  auto& task = lowering.launch(gradient.defined() ? likelihood_backward : likelihood,
                               {in.size(0), in.size(1), targets.numel() / in.size(0),
                                call["ignore_index"].toInt(), call["reduction"].toInt()});
  const auto softmax =
      gradient.defined() ? following_log_softmax(lowering, task, result) : std::nullopt;
  if (softmax) result = lowering.absorb(*softmax);
  lowering.write(task.out, result);
  if (softmax) {
    lowering.read(task.logarithms, softmax->other);
    // The other operands are read in full before anything is written.
    lowering.allow_in_place();
  }
  lowering.read(task.targets, targets);
  lowering.read(task.weights, weights);
  if (gradient.defined()) {
    lowering.read(task.in, gradient);
    lowering.read(task.total_weight, call.tensor("total_weight"));
  } else {
    lowering.read(task.in, in);
    lowering.write(task.total_weight, call.results[1]);
  }
  return true;
}

struct PickingOperands {
  at::Tensor table;   ///< What is picked from, or the result of adding.
  at::Tensor picked;  ///< The result of picking, or what is added.
  at::Tensor indices;
  int64_t axis;
  at::Tensor start;
};

/// `task` comes without its sizes.
bool launch_picking(Lowering& lowering, NamedPicking task, const PickingOperands& operands) {
  const auto& [table, picked, indices, given_axis, start] = operands;
  if (!are_laid_out({table, start, task.adds ? at::Tensor() : picked}) || !is_plain_float(picked) ||
      !are_indices(indices) || table.dim() == 0 || picked.dim() == 0) {
    return false;
  }
  const int64_t axis = c10::maybe_wrap_dim(given_axis, table.dim());
  task.outer = c10::multiply_integers(table.sizes().slice(0, axis));
  task.entries = table.size(axis);
  task.inner = c10::multiply_integers(table.sizes().slice(axis + 1));
  task.count = task.is_by_element ? indices.numel() / (task.outer * task.inner) : indices.numel();
  if (task.is_by_element) {
    at::DimVector sizes(table.sizes());
    sizes[axis] = task.count;
    if (!indices.sizes().equals(sizes) || !picked.sizes().equals(sizes)) return false;
  }
  if (!copy_of(picked, Lowering::temporary(picked.sizes()))) return false;
  const at::Tensor in = task.adds ? lowering.laid_out(picked, at::MemoryFormat::Contiguous) : table;
  auto& launched = lowering.launch(check_and_pick, task);
  lowering.write(launched.out, task.adds ? table : picked);
  lowering.read(launched.in, in);
  lowering.read(launched.indices, indices);
  lowering.read(launched.start, start);
  return true;
}

bool lower_embedding(Lowering& lowering, const Call& call) {
  return launch_picking(lowering, {{}, "embedding", false},
                        {call.tensor("weight"), call.results[0], call.tensor("indices"), 0});
}

bool lower_embedding_backward(Lowering& lowering, const Call& call) {
  return !call["scale_grad_by_freq"].toBool() &&
         launch_picking(lowering, {{.padding = call["padding_idx"].toInt()}, "embedding", true},
                        {call.results[0], call.tensor("grad_output"), call.tensor("indices"), 0});
}

Rule picking(const char* name, bool is_by_element) {
  return [=](Lowering& lowering, const Call& call) {
    return launch_picking(
        lowering, {{.is_by_element = is_by_element}, name, false},
        {call.tensor("self"), call.results[0], call.tensor("index"), call["dim"].toInt()});
  };
}

Rule adding(const char* name, bool is_by_element) {
  return [=](Lowering& lowering, const Call& call) {
    return (is_by_element || call["alpha"].toScalar().equal(1)) &&
           launch_picking(lowering, {{.is_by_element = is_by_element}, name, true},
                          {call.results[0], call.tensor(is_by_element ? "src" : "source"),
                           call.tensor("index"), call["dim"].toInt(), call.tensor("self")});
  };
}

}  // namespace

void add_indexed_rules(Rules& rules) {
  rules["nll_loss_forward"] = rules["nll_loss_backward"] = lower_nll_loss;
  rules["nll_loss2d_forward"] = rules["nll_loss2d_backward"] = lower_nll_loss;
  rules["embedding"] = lower_embedding;
  rules["embedding_dense_backward"] = lower_embedding_backward;
  rules["gather"] = picking("gather", true);
  rules["index_select"] = picking("index_select", false);
  rules["scatter_add"] = rules["scatter_add_"] = adding("scatter_add", true);
  rules["index_add"] = rules["index_add_"] = adding("index_add", false);
}

}  // namespace firesteel::detail::cpu

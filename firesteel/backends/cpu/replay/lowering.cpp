#include "firesteel/backends/cpu/replay/lowering.h"

#include <algorithm>

namespace firesteel::detail::cpu {
namespace {

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto add :
         {add_copy_rules, add_elementwise_rules, add_image_rules, add_matrix_rules, add_norm_rules,
          add_reduction_rules, add_sequence_rules, add_update_rules}) {
      add(all);
    }
    return all;
  }();
  return rules;
}

std::vector<KernelOperand> operands_of(const Call& call) {
  std::vector<KernelOperand> operands;
  for (const at::Tensor& tensor : graph::operands_in(call.arguments))
    operands.push_back({tensor, false});
  for (const at::Tensor& tensor : call.changed) operands.push_back({tensor, true});
  for (const size_t i : call.node->fresh) operands.push_back({call.results[i], true});
  return operands;
}

}  // namespace

bool are_laid_out(std::initializer_list<at::Tensor> tensors, at::MemoryFormat format) {
  return std::ranges::all_of(tensors, [&](const at::Tensor& tensor) {
    return !tensor.defined() || (is_plain_float(tensor) && tensor.is_contiguous(format));
  });
}

std::vector<KernelStep> lower(const StandInGraph& graph, bool is_tuned) {
  return Lowering(graph).run(is_tuned);
}

Lowering::Lowering(const StandInGraph& graph)
    : graph_(graph), calls_(graph.calls), absorbed_(calls_.size()) {
  for (const Call& call : calls_) {
    for (const KernelOperand& operand : operands_of(call)) {
      uses_[buffer_of(operand.tensor)].push_back({&call, operand.is_written});
    }
  }
  const auto read_afterwards = [&](const graph::Operand& operand) {
    if (!operand.defined()) return;
    uses_[graph.storage_of(operand).unsafeGetStorageImpl()].push_back(
        {std::to_address(calls_.end()), false});
  };
  std::ranges::for_each(graph.graph.outputs, read_afterwards);
  std::ranges::for_each(graph.graph.inputs, read_afterwards, &graph::Input::operand);
}

std::vector<KernelStep> Lowering::run(bool is_tuned) {
  for (size_t i = 0; i < calls_.size(); ++i) {
    current_ = &calls_[i];
    if (i > 0 && calls_[i - 1].node->stage != current_->node->stage) scheduler_.add_barrier();
    if (absorbed_[i] || current_->node->only_allocates()) continue;
    const auto rule = all_rules().find(current_->name);
    if (!is_tuned || rule == all_rules().end() || !rule->second(*this, *current_)) {
      call_libtorch(*current_);
    }
    schedule_steps();
  }
  return steps_with_loops();
}

bool Lowering::fuse(const Sketch& sketch) {
  if (sketch.assignments().empty() || !sketch.is_fusable()) return false;
  schedule_steps();
  scheduler_.add(sketch, [this](BufferId buffer) { return future_of(buffer); });
  return true;
}

void Lowering::schedule_steps() {
  while (positions_.size() < steps_.size()) {
    const KernelStep& step = steps_[positions_.size()];
    positions_.push_back(scheduler_.size());
    scheduler_.add_kernel(step.operands);
  }
}

std::vector<KernelStep> Lowering::steps_with_loops() {
  std::unordered_set<BufferId> read_afterwards;
  for (const auto& [buffer, uses] : uses_) {
    if (uses.back().call == std::to_address(calls_.end())) read_afterwards.insert(buffer);
  }
  const auto loops = scheduler_.finish(std::move(read_afterwards));
  std::vector<KernelStep> all;
  for (size_t position = 0, next = 0; position < loops.size(); ++position) {
    if (const auto& loop = loops[position]) {
      all.push_back({.operands = loop->take_operands(),
                     .kernel = [run = kernels().run_loop, loop] { run(loop->task()); }});
    } else if (next < positions_.size() && positions_[next] == position) {
      all.push_back(std::move(steps_[next++]));
    }
  }
  return all;
}

Future Lowering::future_of(BufferId buffer) const {
  const auto found = uses_.find(buffer);
  if (found == uses_.end()) return Future::last_use;
  const std::vector<BufferUse>& uses = found->second;
  if (uses.back().call > current_) return Future::lives_on;
  const auto own = std::ranges::lower_bound(uses, current_, {}, &BufferUse::call);
  return own != uses.begin() && own != uses.end() && own[-1].writes ? Future::only_use
                                                                    : Future::last_use;
}

const double* Lowering::number_input(const Call& call, std::string_view argument) const {
  const graph::Argument* const found = call.node->find(argument);
  return found != nullptr && found->number ? &graph_.numbers[*found->number] : nullptr;
}

void Lowering::call_libtorch(const Call& call) {
  steps_.push_back({.operands = operands_of(call), .call = &call});
}

void Lowering::bind(void* pointer, const at::Tensor& tensor, bool is_written) {
  if (tensor.defined()) steps_.back().operands.push_back({tensor, is_written, pointer});
}

at::Tensor Lowering::temporary(at::IntArrayRef sizes) { return View::temporary(sizes).base; }

at::Tensor Lowering::laid_out(const at::Tensor& tensor, at::MemoryFormat format) {
  if (tensor.is_contiguous(format)) return tensor;
  at::Tensor copy = graph::TensorType::of(tensor).over(new_stand_in(tensor.nbytes()));
  copy.unsafeGetTensorImpl()->set_storage_offset(0);
  copy.unsafeGetTensorImpl()->empty_tensor_restride(format);
  // A loop that computes the tensor can write the copy too, or in its place.
  Sketch sketch;
  sketch.assign(copy, tensor);
  if (!scheduler_.has_formula(tensor) || !fuse(sketch)) {
    launch_copy(*this, copy_of(tensor, copy).value(), tensor, copy);
  }
  return copy;
}

at::Tensor Lowering::turned_once(const at::Tensor& matrix) {
  constexpr int kLeastReaders = 3;
  const auto is_same = [&](const at::Tensor& other) {
    return other.defined() && other.is_alias_of(matrix) && graph::is_same_view(other, matrix);
  };
  TurnedMatrix& turned = turned_[buffer_of(matrix)];
  if (turned.last_reader >= current_) return is_same(turned.matrix) ? turned.copy : matrix;
  turned = {matrix, matrix, current_};
  int readers = 1;
  for (const BufferUse& use : later_uses(matrix)) {
    if (use.writes || use.call == std::to_address(calls_.end())) break;
    turned.last_reader = use.call;
    readers += is_same(use.call->tensor("mat2")) ? 1 : 0;
  }
  if (readers >= kLeastReaders) {
    // A gap after each row keeps the rows in different sets of the cache.
    const int64_t stride = matrix.size(1) / 32 * 32 + 48;
    turned.copy = View::temporary({matrix.size(0), stride}).narrowed(1, 0, matrix.size(1)).tensor();
    launch_copy(*this, copy_of(matrix, turned.copy).value(), matrix, turned.copy);
  }
  return turned.copy;
}

Lowering::Uses Lowering::later_uses(const at::Tensor& tensor) const {
  const std::vector<BufferUse>& uses = uses_.at(buffer_of(tensor));
  return {std::ranges::upper_bound(uses, current_, {}, &BufferUse::call), uses.end()};
}

const Call* Lowering::writer_of(const at::Tensor& tensor) const {
  const std::vector<BufferUse>& uses = uses_.at(buffer_of(tensor));
  auto use = std::ranges::lower_bound(uses, current_, {}, &BufferUse::call);
  while (use != uses.begin()) {
    if ((--use)->writes) return use->call;
  }
  return nullptr;
}

}  // namespace firesteel::detail::cpu

#include "firesteel/backends/cpu/replay/lowering.h"

#include <algorithm>
#include <ranges>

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

bool has_same_elements(const at::Tensor& a, const at::Tensor& b) {
  return is_plain_float(a) && a.is_alias_of(b) && a.storage_offset() == b.storage_offset() &&
         a.numel() == b.numel() && a.is_non_overlapping_and_dense();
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

bool Lowering::is_absorbed(const BufferUse& use) const {
  const size_t index = use.call - calls_.data();
  return index < absorbed_.size() && absorbed_[index];
}

Lowering::Uses Lowering::later_uses(const at::Tensor& tensor) const {
  const std::vector<BufferUse>& uses = uses_.at(buffer_of(tensor));
  return {std::ranges::upper_bound(uses, current_, {}, &BufferUse::call), uses.end()};
}

bool Lowering::is_touched_before(const Call& call, const at::Tensor& tensor,
                                 bool only_writes) const {
  for (const BufferUse& use : later_uses(tensor)) {
    if (use.call >= &call) break;
    if (!is_absorbed(use) && (use.writes || !only_writes)) return true;
  }
  return false;
}

// The follower's work moves up to the current call, past the calls between the two.
std::optional<Follower> Lowering::follower(const at::Tensor& result, std::string_view name,
                                           std::string_view first, std::string_view second) const {
  auto uses = later_uses(result) |
              std::views::filter([this](const BufferUse& use) { return !is_absorbed(use); });
  if (uses.empty() || uses.front().call == std::to_address(calls_.end())) return std::nullopt;
  const Call& call = *uses.front().call;
  if (call.name != name) return std::nullopt;
  Follower found{&call, call.results[0], call.tensor(second)};
  const at::Tensor operand = call.tensor(first);
  if (!has_same_elements(operand, result) || !are_alike(operand, found.result)) return std::nullopt;

  const bool is_needed = uses.back().call != &call || result.storage().nbytes() != result.nbytes();
  if (!found.result.is_alias_of(result) &&
      (is_needed || is_touched_before(call, found.result, false) ||
       std::ranges::binary_search(uses_.at(buffer_of(found.result)), current_, {},
                                  &BufferUse::call))) {
    return std::nullopt;
  }
  if (found.other.defined() &&
      (!are_alike(found.other, operand) || found.other.is_alias_of(result) ||
       is_touched_before(call, found.other, true))) {
    return std::nullopt;
  }
  return found;
}

std::optional<Follower> Lowering::following_add(const at::Tensor& result) const {
  for (const char* name : {"add.Tensor", "add_.Tensor"}) {
    auto found = follower(result, name, "self", "other");
    if (!found) found = follower(result, name, "other", "self");
    if (found && (*found->call)["alpha"].toScalar().equal(1)) return found;
  }
  return std::nullopt;
}

std::optional<Follower> Lowering::following_bias(const at::Tensor& result,
                                                 const Product& product) const {
  for (const char* name : {"add.Tensor", "add_.Tensor"}) {
    auto found = follower(result, name, "self", "");
    if (!found) continue;
    const Call& call = *found->call;
    found->other = call.tensor("other");
    if (is_bias(found->other, 1, call["alpha"].toScalar(), product) &&
        found->result.is_contiguous() && found->result.size(-1) == product.columns &&
        !found->other.is_alias_of(result) && !is_touched_before(call, found->other, true)) {
      return found;
    }
  }
  return std::nullopt;
}

std::optional<Follower> Lowering::following_relu(const at::Tensor& result) const {
  const auto found = follower(result, "relu", "self", "");
  return found ? found : follower(result, "relu_", "self", "");
}

std::optional<Follower> Lowering::following_relu_backward(const at::Tensor& result) const {
  const auto found = follower(result, "threshold_backward", "grad_output", "self");
  return found && (*found->call)["threshold"].toScalar().equal(0) ? found : std::nullopt;
}

at::Tensor Lowering::absorb(const Follower& follower) {
  absorbed_[follower.call - calls_.data()] = true;
  return follower.result;
}

bool Lowering::absorb_relu(at::Tensor& result) {
  const auto relu = following_relu(result);
  if (relu) result = absorb(*relu);
  return relu.has_value();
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

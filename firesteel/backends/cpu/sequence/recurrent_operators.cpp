#include "firesteel/backends/cpu/sequence/recurrent_operators.h"

#include <ATen/ATen.h>

#include <numeric>

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/sequence/own_operator.h"

namespace firesteel::detail::cpu {
namespace {

/// A task, and the contiguous tensors and the numbers to which it points.
class RecurrenceCall {
 public:
  RecurrenceCall(int64_t kind, bool reverse, at::IntArrayRef sizes, const at::Tensor& weight,
                 const MaybeTensor& cell, const RecurrentMemory& memory)
      : starts_(sizes.size() + 1) {
    std::partial_sum(sizes.begin(), sizes.end(), starts_.begin() + 1);
    task = {.kind = static_cast<CellKind>(kind),
            .steps = std::ssize(sizes),
            .starts = starts_.data(),
            .batch = sizes[0],
            .width = weight.size(1),
            .reverse = reverse,
            .weight = floats_of(weight),
            .gates = floats_of(memory.gates),
            .inner = floats_of(memory.inner),
            .previous = floats_of(memory.previous),
            .first_cell = floats_of(cell)};
  }

  /// Null if there is no tensor. If it is not contiguous, this is the memory of a copy.
  float* floats_of(const MaybeTensor& tensor) {
    if (!tensor || !tensor->defined()) return nullptr;
    return const_cast<float*>(held_.emplace_back(tensor->contiguous()).const_data_ptr<float>());
  }

  Recurrence task{};

 private:
  std::vector<int64_t> starts_;
  std::vector<at::Tensor> held_;
};

at::Tensor floats_if(bool is_needed, at::IntArrayRef sizes) {
  return is_needed ? at::empty(sizes, at::kFloat) : at::Tensor();
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor, at::Tensor> recur_kernel(
    const at::Tensor& input, const at::Tensor& hidden, const MaybeTensor& cell,
    const at::Tensor& input_weight, const at::Tensor& hidden_weight, const MaybeTensor& input_bias,
    const MaybeTensor& hidden_bias, int64_t kind, bool reverse, at::IntArrayRef sizes) {
  const at::Tensor out = at::empty({input.size(0), hidden.size(1)}, at::kFloat);
  const at::Tensor last_hidden = at::empty(hidden.sizes(), at::kFloat);
  const at::Tensor last_cell = floats_if(CellKind(kind) == CellKind::lstm, hidden.sizes());
  const RecurrentMemory memory{at::linear(input, input_weight, input_bias),
                               floats_if(hidden_weight.size(0) > hidden.size(1), out.sizes()),
                               at::empty_like(out)};
  RecurrenceCall call(kind, reverse, sizes, hidden_weight, cell, memory);
  call.task.first_hidden = call.floats_of(hidden);
  call.task.bias = call.floats_of(hidden_bias);
  call.task.out = call.floats_of(out);
  call.task.last_hidden = call.floats_of(last_hidden);
  call.task.last_cell = call.floats_of(last_cell);
  kernels()->sequence->recur(call.task);
  return {out, last_hidden, last_cell, memory.gates, memory.inner, memory.previous};
}

std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor> recur_backward_kernel(
    const MaybeTensor& of_out, const MaybeTensor& of_last_hidden, const MaybeTensor& of_last_cell,
    const MaybeTensor& cell, const at::Tensor& hidden_weight, const at::Tensor& gates,
    const MaybeTensor& inner, const at::Tensor& previous, int64_t kind, bool reverse,
    at::IntArrayRef sizes) {
  RecurrenceCall call(kind, reverse, sizes, hidden_weight, cell,
                      {gates, inner.value_or(at::Tensor()), previous});
  Recurrence& task = call.task;
  const auto state_from = [&](const MaybeTensor& given) {
    return given && given->defined() ? given->clone(at::MemoryFormat::Contiguous)
                                     : at::zeros({task.batch, task.width}, at::kFloat);
  };
  const RecurrentGradients of{
      at::empty_like(gates), floats_if(task.kind == CellKind::gru, gates.sizes()),
      state_from(of_last_hidden),
      task.kind == CellKind::lstm ? state_from(of_last_cell) : at::Tensor()};
  task.out_gradient = call.floats_of(of_out);
  task.gate_gradient = call.floats_of(of.gates);
  task.hidden_gate_gradient =
      call.floats_of(of.hidden_gates.defined() ? of.hidden_gates : of.gates);
  task.hidden_gradient = call.floats_of(of.hidden);
  task.cell_gradient = call.floats_of(of.cell);
  kernels()->sequence->recur_backward(task);
  return {of.gates, of.hidden_gates, of.hidden, of.cell};
}

TORCH_LIBRARY_FRAGMENT(firesteel, library) {
  define_operator<recur_kernel>(
      library, "recur",
      "(Tensor input, Tensor hidden, Tensor? cell, Tensor input_weight, Tensor hidden_weight, "
      "Tensor? input_bias, Tensor? hidden_bias, int kind, bool reverse, int[] sizes) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)");
  define_operator<recur_backward_kernel>(
      library, "recur_backward",
      "(Tensor? of_out, Tensor? of_last_hidden, Tensor? of_last_cell, Tensor? cell, "
      "Tensor hidden_weight, Tensor gates, Tensor? inner, Tensor previous, int kind, bool reverse, "
      "int[] sizes) -> (Tensor, Tensor, Tensor, Tensor)");
}

}  // namespace

std::pair<std::vector<at::Tensor>, RecurrentMemory> call_recur(const LayerDirection& layer) {
  static const auto recur = own_operator<recur_kernel>("firesteel::recur");
  const auto [out, hidden, cell, gates, inner, previous] =
      recur.call(layer.input, layer.hidden, if_defined(layer.cell), layer.input_weight,
                 layer.hidden_weight, if_defined(layer.input_bias), if_defined(layer.hidden_bias),
                 static_cast<int64_t>(layer.kind), layer.reverse, layer.sizes);
  std::vector results{out, hidden};
  if (cell.defined()) results.push_back(cell);
  return {results, {gates, inner, previous}};
}

RecurrentGradients call_recur_backward(const LayerDirection& layer, const RecurrentMemory& memory,
                                       at::TensorList gradients) {
  static const auto recur_backward =
      own_operator<recur_backward_kernel>("firesteel::recur_backward");
  const auto [gates, hidden_gates, hidden, cell] = recur_backward.call(
      if_defined(gradients[0]), if_defined(gradients[1]),
      gradients.size() > 2 ? if_defined(gradients[2]) : std::nullopt, if_defined(layer.cell),
      layer.hidden_weight, memory.gates, if_defined(memory.inner), memory.previous,
      static_cast<int64_t>(layer.kind), layer.reverse, layer.sizes);
  return {gates, hidden_gates, hidden, cell};
}

}  // namespace firesteel::detail::cpu

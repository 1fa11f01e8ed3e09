#include "firesteel/exporter/trace/index_check.h"

#include "firesteel/devices/backend.h"

namespace firesteel::detail::exporting {
namespace {

void check_below(const at::Tensor& index, const at::Tensor& table, int64_t dim) {
  if (index.numel() == 0 || table.dim() == 0 || backend_of(index.device()).is_lazy()) return;
  const auto largest = index.max().item<int64_t>();
  TORCH_CHECK_INDEX(largest < table.size(dim), "the index ", largest,
                    " is out of range for the size ", table.size(dim));
}

// The kernel trusts them.
void check_offsets(const at::Tensor& offsets, const at::Tensor& indices) {
  if (offsets.numel() == 0 || backend_of(offsets.device()).is_lazy()) return;
  const at::Tensor starts = offsets.cpu();
  TORCH_CHECK_INDEX(starts[0].item<int64_t>() == 0 && starts.equal(starts.msort()) &&
                        starts[-1].item<int64_t>() <= indices.numel(),
                    "expected offsets that rise from 0 to at most ", indices.numel());
}

}  // namespace

void check_indices(const graph::LiveCall& call) {
  if (call.is("aten::embedding_bag"))
    check_offsets(call["offsets"].toTensor(), call["indices"].toTensor());
  if (call.is("aten::embedding") || call.is("aten::embedding_bag"))
    return check_below(call["indices"].toTensor(), call["weight"].toTensor(), 0);
  if (!call["self"].isTensor()) return;
  const at::Tensor& self = call["self"].toTensor();
  if (call["index"].isTensor() && call["dim"].isInt())
    return check_below(call["index"].toTensor(), self, call["dim"].toInt());
  if (!call["indices"].isList()) return;
  int64_t dim = 0;
  for (const c10::IValue& item : call["indices"].toListRef()) {
    const at::Tensor index = item.isTensor() ? item.toTensor() : at::Tensor();
    const bool is_mask = index.defined() && index.element_size() == 1;
    if (index.defined() && !is_mask) check_below(index, self, dim);
    dim += is_mask ? index.dim() : 1;
  }
}

}  // namespace firesteel::detail::exporting

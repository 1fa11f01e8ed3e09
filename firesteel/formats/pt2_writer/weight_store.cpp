#include "firesteel/formats/pt2_writer/weight_store.h"

#include <c10/util/strides.h>

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2_writer/size_json.h"

namespace firesteel::detail::pt2 {
namespace {

// The number of elements from its first to its last.
int64_t span_of(const at::Tensor& tensor) {
  int64_t span = 1;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim)
    span += (tensor.size(dim) - 1) * tensor.stride(dim);
  return span;
}

// Whether its elements are simply what lies at its address.
bool lies_in_memory(const at::Tensor& tensor) {
  return std::get<0>(identity_of(tensor)) != tensor.unsafeGetTensorImpl();
}

uintptr_t address_of(const at::Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
}

// The indices of the tensors that overlap, in groups, each by rising address. The groups are in the
// order of `tensors`, since addresses differ from run to run.
std::vector<std::vector<size_t>> overlapping(const std::vector<at::Tensor>& tensors) {
  std::vector<std::vector<size_t>> groups;
  std::vector<std::pair<uintptr_t, size_t>> starts;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (lies_in_memory(tensors[i])) {
      starts.emplace_back(address_of(tensors[i]), i);
    } else {
      groups.push_back({i});
    }
  }
  std::ranges::sort(starts);
  uintptr_t reached = 0;
  for (const auto& [start, i] : starts) {
    if (start >= reached) groups.emplace_back();
    groups.back().push_back(i);
    reached = std::max<uintptr_t>(reached, start + span_of(tensors[i]) * tensors[i].itemsize());
  }
  std::ranges::sort(groups);
  return groups;
}

}  // namespace

WeightStore::WeightStore(const std::vector<at::Tensor>& tensors, std::string prefix)
    : prefix_(std::move(prefix)) {
  std::vector<at::Tensor> distinct;
  for (const at::Tensor& tensor : tensors) {
    if (!by_identity_.emplace(identity_of(tensor), distinct.size()).second) continue;
    distinct.push_back(tensor);
    views_.push_back({tensor});
  }
  for (std::vector<size_t>& group : overlapping(distinct)) add_member(std::move(group));
}

void WeightStore::add_member(std::vector<size_t> views) {
  const at::Tensor& first = views_[views[0]].tensor;
  const bool keeps_strides =
      views.size() > 1 || (lies_in_memory(first) && first.is_non_overlapping_and_dense());
  Member member{.length = keeps_strides ? 0 : first.numel()};
  for (const size_t index : views) {
    View& view = views_[index];
    const at::Tensor& tensor = view.tensor;
    view.member = members_.size();
    if (!keeps_strides) {
      view.strides = at::IntArrayRef(c10::contiguous_strides(tensor.sizes())).vec();
      continue;
    }
    if (tensor.dtype() != first.dtype()) {
      refuse("two weights share their memory as ", first.dtype(), " and as ", tensor.dtype(),
             ", which Python would not read back; give one of them memory of its own");
    }
    view.offset = static_cast<int64_t>((address_of(tensor) - address_of(first)) / first.itemsize());
    view.strides = tensor.strides().vec();
    member.length = std::max(member.length, view.offset + span_of(tensor));
  }
  member.views = std::move(views);
  members_.push_back(std::move(member));
}

Dict WeightStore::payload_of(const at::Tensor& tensor, bool is_parameter) const {
  const View& view = views_[by_identity_.at(identity_of(tensor))];
  return {{"path_name", name_of(view.member)},
          {"is_param", is_parameter},
          {"use_pickle", false},
          {"tensor_meta",
           fixed_tensor_json(tensor.scalar_type(), is_parameter && tensor.requires_grad(),
                             tensor.sizes(), view.strides, view.offset)}};
}

at::Tensor WeightStore::content_of(size_t member) const {
  const at::NoGradGuard no_grad;
  const auto& [views, length] = members_[member];
  const at::Tensor& first = views_[views[0]].tensor;
  if (views.size() == 1) {
    if (!lies_in_memory(first) || !first.is_non_overlapping_and_dense()) return host_copy(first);
    return first.as_strided({length}, {1}).cpu();
  }
  at::Tensor content = host_tensor({length}, first.scalar_type());
  std::ranges::fill(bytes_of(content), 0);
  for (const size_t index : views) {
    const View& view = views_[index];
    // An expanded axis has one element in memory, and `copy_` would refuse to write it many times.
    std::vector<int64_t> sizes = view.tensor.sizes().vec();
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      sizes[dim] = view.strides[dim] == 0 ? 1 : sizes[dim];
    content.as_strided(sizes, view.strides, view.offset)
        .copy_(view.tensor.as_strided(sizes, view.strides));
  }
  return content;
}

}  // namespace firesteel::detail::pt2

#include "firesteel/distributed/collectives.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>

#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/devices/device.h"
#include "firesteel/distributed/world.h"
#include "firesteel/formats/packed_value.h"

namespace firesteel {
namespace {

using detail::Channel;
using distributed::Group;
using distributed::ReduceOp;

// In the order of ReduceOp.
constexpr std::array<std::pair<c10d::ReduceOp::RedOpType, const char*>, 6> kReductions{
    {{c10d::ReduceOp::SUM, "sum"},
     {c10d::ReduceOp::PRODUCT, "product"},
     {c10d::ReduceOp::MIN, "minimum"},
     {c10d::ReduceOp::MAX, "maximum"},
     {c10d::ReduceOp::BAND, "bitwise_and"},
     {c10d::ReduceOp::BOR, "bitwise_or"}}};

constexpr size_t kLargestBroadcast = size_t{64} << 20;

void require_dense(std::string_view where, const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.layout() != at::kStrided) {
    detail::fail(where, "expected a dense tensor, got ",
                 tensor.defined() ? "a sparse one" : "an undefined one");
  }
}

// `tensor` itself, if it is contiguous and on a device that a back end can read.
at::Tensor carried(const at::Tensor& tensor) {
  const detail::ActivityScope by_design(detail::ActivityScope::other);
  return tensor.detach().to(Channel::carrier_of(tensor.device())).contiguous();
}

int place_in(const Group& group, int source) {
  if (!group.contains(source)) {
    detail::fail("broadcast", "expected a source among ", detail::name_ranks(group.ranks()),
                 ", got ", source);
  }
  return static_cast<int>(std::ranges::find(group.ranks(), source) - group.ranks().begin());
}

void broadcast_together(Channel& channel, at::TensorList tensors, int source,
                        std::string_view what) {
  std::vector<int64_t> sizes;
  for (const at::Tensor& tensor : tensors) sizes.push_back(tensor.numel());
  const at::Tensor flat =
      at::empty({c10::sum_integers(sizes)},
                tensors[0].options().device(Channel::carrier_of(tensors[0].device())));
  const std::vector<at::Tensor> parts = flat.split_with_sizes(sizes);
  for (size_t i = 0; i < parts.size() && channel.rank() == source; ++i) {
    parts[i].view(tensors[i].sizes()).copy_(tensors[i]);
  }
  if (flat.numel() > 0) channel.broadcast(flat, source, what);
  for (size_t i = 0; i < parts.size() && channel.rank() != source; ++i) {
    tensors[i].copy_(parts[i].view(tensors[i].sizes()));
  }
}

}  // namespace

namespace detail {

std::string outline_of(at::TensorList tensors) {
  if (tensors.size() == 1) return concat(tensors[0].toString(), ' ', tensors[0].sizes());
  int64_t elements = 0;
  uint32_t layout = 0;
  for (const at::Tensor& tensor : tensors) {
    elements += tensor.numel();
    for (const int64_t size : tensor.sizes()) layout = layout * 31 + size;
    layout = (layout * 31 + static_cast<uint32_t>(tensor.scalar_type())) * 31 +
             static_cast<uint32_t>(tensor.device().type());
  }
  return concat(tensors.size(), " tensors of ", elements, " elements (layout ", layout, ')');
}

Value all_reduce_number(const Value& number, ReduceOp op, const Group& group) {
  const at::Tensor tensor = number.kind() == Value::Kind::integer
                                ? at::scalar_tensor(number.as<int64_t>(), at::kLong)
                                : at::scalar_tensor(number.as<double>(), at::kDouble);
  distributed::all_reduce(tensor, op, group);
  return tensor.is_floating_point() ? Value(tensor.item<double>()) : Value(tensor.item<int64_t>());
}

Value::List all_gather_values(const Value& value, std::string_view what, const Group& group) {
  Channel* const channel = group.channel();
  if (channel == nullptr) return {value};
  const ActivityScope by_design(ActivityScope::other);
  const at::Tensor own = pack_value(value);
  const int64_t longest = channel->agree(what, {own.numel()})[0];
  Value::List all;
  for (const at::Tensor& bytes :
       channel->all_gather(at::constant_pad_nd(own, {0, longest - own.numel()}), what)) {
    all.push_back(unpack_value(bytes));
  }
  return all;
}

Value broadcast_value(const Value& value, std::string_view what, int source, const Group& group) {
  Channel* const channel = group.channel();
  if (channel == nullptr) return value;
  const ActivityScope by_design(ActivityScope::other);
  const int place = place_in(group, source);
  const bool sends = channel->rank() == place;
  at::Tensor bytes = sends ? pack_value(value) : at::Tensor();
  const int64_t size = channel->agree(what, {sends ? bytes.numel() : 0})[0];
  if (!sends) bytes = host_tensor({size}, at::kByte);
  channel->broadcast(bytes, place, what);
  return sends ? value : unpack_value(bytes);
}

Value::List gather_values(const Value& value, std::string_view what) {
  const Group world = Group::world();
  Channel* const channel = world.channel();
  if (channel == nullptr) return {value};
  const at::Tensor own = pack_value(channel->rank() == 0 ? Value() : value);
  const auto sizes = Value(all_gather_values(own.numel(), what)).as<std::vector<int64_t>>();
  Value::List all;
  for (const at::Tensor& bytes : channel->gather(own, sizes, what)) {
    all.push_back(all.empty() ? value : unpack_value(bytes));
  }
  return all;
}

void broadcast_tensors(at::TensorList tensors, std::string_view what, int source,
                       const Group& group) {
  Channel* const channel = group.channel();
  if (channel == nullptr) return;
  const int place = place_in(group, source);
  channel->agree(concat(what, " of ", outline_of(tensors), " from rank ", source));
  const at::NoGradGuard no_grad;
  const ActivityScope by_design(ActivityScope::other);
  if (!tensors.empty()) sync(tensors[0].device());
  std::vector<at::Tensor> rest = tensors.vec();
  while (!rest.empty()) {
    const auto device = rest[0].device();
    const auto type = rest[0].scalar_type();
    std::vector<at::Tensor> alike;
    size_t bytes = 0;
    std::vector<at::Tensor> later;
    for (at::Tensor& tensor : rest) {
      const bool joins =
          tensor.device() == device && tensor.scalar_type() == type && bytes < kLargestBroadcast;
      if (joins) bytes += tensor.nbytes();
      (joins ? alike : later).push_back(std::move(tensor));
    }
    broadcast_together(*channel, alike, place, what);
    rest = std::move(later);
  }
}

}  // namespace detail

namespace distributed {

Group::Group(std::vector<int> ranks, std::shared_ptr<Channel> channel)
    : ranks_(std::move(ranks)), channel_(std::move(channel)) {}

Group Group::world() {
  if (!detail::has_peers()) return {{get_rank()}, nullptr};
  const std::shared_ptr<Channel>& channel = detail::World::get().channel();
  return {channel->ranks(), channel};
}

bool Group::contains(int rank) const { return std::ranges::binary_search(ranks_, rank); }

Group new_group(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  Group world = Group::world();
  if (ranks.empty() || !std::ranges::includes(world.ranks(), ranks)) {
    detail::fail("new_group", "expected some of ", detail::name_ranks(world.ranks()),
                 ", each once, got ", ranks.empty() ? "none" : detail::name_ranks(ranks));
  }
  if (world.channel() == nullptr) return world;
  world.channel()->agree("new_group of " + detail::name_ranks(ranks));
  auto channel = ranks.size() > 1 ? detail::World::get().open_channel(ranks) : nullptr;
  return {std::move(ranks), std::move(channel)};
}

at::Tensor all_reduce(const at::Tensor& tensor, ReduceOp op, const Group& group) {
  constexpr std::string_view where = "all_reduce";
  require_dense(where, tensor);
  const auto& [reduction, name] = kReductions.at(static_cast<size_t>(op));
  const bool bitwise = op == ReduceOp::bitwise_and || op == ReduceOp::bitwise_or;
  if (tensor.is_complex() ? op != ReduceOp::sum : bitwise && tensor.is_floating_point()) {
    detail::fail(where, name, " is not defined for ", tensor.scalar_type());
  }
  Channel* const channel = group.channel();
  if (channel == nullptr) return tensor;
  const std::string what = detail::concat(where, " (", name, ") of ", detail::outline_of(tensor));
  channel->agree(what);
  if (tensor.numel() == 0) return tensor;

  const at::NoGradGuard no_grad;
  at::Tensor own = carried(tensor);
  // NCCL has no bitwise reductions, and Gloo none for these two types.
  if (bitwise) own = own.cpu();
  if (own.scalar_type() == at::kBool || own.scalar_type() == at::kShort) own = own.to(at::kInt);
  channel->wait(
      channel->start_all_reduce(own.is_complex() ? at::view_as_real(own) : own, reduction, what));
  return tensor.copy_(own);
}

std::vector<at::Tensor> all_gather_tensors_with_shapes(const at::Tensor& tensor,
                                                       const Group& group) {
  require_dense("all_gather", tensor);
  Channel* const channel = group.channel();
  if (channel == nullptr) return {tensor};
  const std::string what = "all_gather of " + tensor.toString();
  const auto shapes = Value(detail::all_gather_values(tensor.sizes().vec(), what, group))
                          .as<std::vector<std::vector<int64_t>>>();
  int64_t most = 1;
  for (const auto& shape : shapes) most = std::max(most, c10::multiply_integers(shape));
  const at::Tensor own = carried(tensor).view(-1);
  std::vector<at::Tensor> all =
      channel->all_gather(at::constant_pad_nd(own, {0, most - own.numel()}), what);
  for (size_t i = 0; i < all.size(); ++i) {
    all[i] = all[i].slice(0, 0, c10::multiply_integers(shapes[i])).view(shapes[i]);
    all[i] = all[i].to(tensor.device());
  }
  return all;
}

at::Tensor all_gather(const at::Tensor& tensor, const Group& group) {
  require_dense("all_gather", tensor);
  const auto all = all_gather_tensors_with_shapes(at::atleast_1d(tensor), group);
  for (const at::Tensor& other : all) {
    if (other.sizes().slice(1) != all[0].sizes().slice(1)) {
      detail::fail("all_gather", "expected shapes that differ only in dimension 0, got ",
                   all[0].sizes(), " and ", other.sizes(), "; use all_gather_tensors_with_shapes");
    }
  }
  return all.size() == 1 ? all[0] : at::cat(all);
}

Value::List all_gather(const Value& value, const Group& group) {
  return detail::all_gather_values(value, "all_gather of a value", group);
}

at::Tensor broadcast(const at::Tensor& tensor, int source, const Group& group) {
  require_dense("broadcast", tensor);
  detail::broadcast_tensors(tensor, "broadcast", source, group);
  return tensor;
}

Value broadcast(const Value& value, int source, const Group& group) {
  return detail::broadcast_value(value, detail::concat("broadcast of a value from rank ", source),
                                 source, group);
}

void barrier(const Group& group) {
  if (Channel* const channel = group.channel()) channel->agree("barrier");
}

}  // namespace distributed
}  // namespace firesteel

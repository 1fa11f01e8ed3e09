#include "firesteel/distributed/hosts.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "firesteel/backends/xla/hosts.h"
#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/digest.h"
#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/formats/packed_value.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel::detail {
namespace {

// What a host sends in a vote, after the numbers of the agreement.
enum HostField : uint8_t {
  kSubjectField = std::tuple_size_v<Agreement>,
  kProgramsField,
  kConstantsField,
  kInputsField,
  kTargetsField,
  kHostFields
};

constexpr size_t kLargestHostTransfer = size_t{64} << 20;

// Each length of a message is a program to compile, so there are three.
int64_t words_of_next_message(size_t bytes) {
  constexpr size_t kStep = 32;
  size_t length = kLargestHostTransfer / 4;
  for (int i = 0; i < 2 && bytes <= 4 * (length / kStep); ++i) length /= kStep;
  return static_cast<int64_t>(length / sizeof(int32_t));
}

bool travels_on_device(const at::Tensor& tensor) {
  return tensor.is_xla() && tensor.is_floating_point() && tensor.element_size() <= 4;
}

// They have one dtype.
void take_on_device(const std::vector<at::Tensor>& tensors) {
  std::vector<at::Tensor> flat;
  flat.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors)
    flat.push_back(tensor.reshape(-1).to(c10::Device(c10::kXLA, 0)));
  const at::Tensor own = at::cat(flat);
  flat.clear();
  const at::Tensor first = xla::vector_of_first_host(own);
  int64_t place = 0;
  for (const at::Tensor& tensor : tensors) {
    tensor.copy_(first.narrow(0, place, tensor.numel()).view(tensor.sizes()));
    place += tensor.numel();
  }
  mark_step_boundary();
}

}  // namespace

bool has_peer_hosts() { return xla::host_index() && !works_apart_from_hosts(); }

bool works_apart_from_hosts() {
  return xla::host_index() &&
         (placement().world_size > 1 || StepContext::current().local_scopes > 0);
}

HostVote::HostVote(std::string_view what, const Agreement& own) : what_(what) {
  std::array<int64_t, kHostFields> ballot{};
  std::ranges::copy(own, ballot.begin());
  const xla::WorkDigests work = xla::take_work_digests();
  ballot[kSubjectField] = static_cast<int64_t>(text_digest(what));
  ballot[kProgramsField] = work.programs;
  ballot[kConstantsField] = work.constants;
  ballot[kInputsField] = work.inputs;
  ballot[kTargetsField] = work.targets;
  fetch_ = xla::start_gather(ballot);
}

std::pair<int64_t, int64_t> HostVote::range_of(size_t field) {
  if (ballots_.empty()) ballots_ = fetch_();
  std::pair range(ballots_.at(field), ballots_.at(field));
  for (size_t i = field; i < ballots_.size(); i += kHostFields)
    range = {std::min(range.first, ballots_[i]), std::max(range.second, ballots_[i])};
  return range;
}

Agreement HostVote::smallest() {
  Agreement numbers{};
  for (size_t i = 0; i < numbers.size(); ++i) numbers.at(i) = range_of(i).first;
  return numbers;
}

Agreement HostVote::largest() {
  const auto differs = [this](HostField field) {
    const auto [least, most] = range_of(field);
    return least != most;
  };
  if (differs(kSubjectField)) {
    fail("hosts", "every host must make the same calls, but this one is at ", what_,
         " and another is elsewhere. Put what one host does alone in distributed::one_rank_only");
  }
  // The same samples may have been transformed differently, which does no harm.
  if (differs(kInputsField) && differs(kTargetsField)) {
    fail("hosts", "expected the same batches on every host, but an epoch's first one differs.",
         " Give all the same files, and draw what is random in the data from LibTorch's generator,",
         " after fs::device or torch::manual_seed");
  }
  if (differs(kProgramsField)) {
    fail("hosts", "the hosts gave a step different numbers, such as a learning rate or the key of",
         " a dropout. Let none depend on the clock or the host, draw from LibTorch's generator on",
         " no other thread, and put what one host does alone in distributed::one_rank_only");
  }
  if (differs(kConstantsField)) {
    fail("hosts",
         "a step reads a tensor that is no part of its model and differs between the hosts,",
         " such as a frozen teacher's weight. Make it after fs::device or torch::manual_seed, or "
         "load",
         " it from the same file");
  }
  Agreement numbers{};
  for (size_t i = 0; i < numbers.size(); ++i) numbers.at(i) = range_of(i).second;
  return numbers;
}

Value value_of_first_host(const Value& value, std::string_view what) {
  const ActivityScope by_design(ActivityScope::other);
  const bool sends = xla::host_index() == 0;
  at::Tensor packed = sends ? pack_value(value) : at::Tensor();
  const int64_t size = HostVote(what, {sends ? packed.numel() : 0}).largest()[0];
  if (!sends) packed = host_tensor({size}, at::kByte);
  for (std::span<char> rest = bytes_of(packed); !rest.empty();) {
    const at::Tensor words = at::zeros({words_of_next_message(rest.size())}, at::kInt);
    const size_t bytes = std::min(rest.size(), words.nbytes());
    if (sends) std::memcpy(words.mutable_data_ptr(), rest.data(), bytes);
    const at::Tensor first = xla::vector_of_first_host(words);
    if (!sends) std::memcpy(rest.data(), first.cpu().const_data_ptr(), bytes);
    rest = rest.subspan(bytes);
  }
  return sends ? value : unpack_value(packed);
}

Value same_as_first_host(const Value& value, std::string_view what) {
  HostVote vote(what, {static_cast<int64_t>(digest_of(value))});
  return vote.largest() == vote.smallest() ? value : value_of_first_host(value, what);
}

// The first host writes its tensors too, so that what watches them sees the same on all.
void take_from_first_host(at::TensorList tensors, std::string_view what) {
  const at::NoGradGuard no_grad;
  const ActivityScope by_design(ActivityScope::other);
  mark_step_boundary();
  agree(concat(what, " of ", outline_of(tensors)));
  struct Alike {
    std::vector<at::Tensor> tensors;
    size_t bytes = 0;
  };
  std::map<at::ScalarType, Alike> groups;
  std::vector<at::Tensor> others;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;
    if (!travels_on_device(tensor)) {
      others.push_back(tensor);
      continue;
    }
    Alike& group = groups[tensor.scalar_type()];
    group.tensors.push_back(tensor);
    group.bytes += tensor.nbytes();
    if (group.bytes >= kLargestHostTransfer) take_on_device(std::exchange(group, {}).tensors);
  }
  for (const auto& [dtype, group] : groups) {
    if (!group.tensors.empty()) take_on_device(group.tensors);
  }
  if (others.empty()) return;
  Value::List copies;
  for (const at::Tensor& tensor : others) copies.emplace_back(host_copy(tensor));
  const Value first = same_as_first_host(copies, what);
  for (size_t i = 0; i < others.size(); ++i)
    others[i].copy_(first.as<Value::List>().at(i).as<at::Tensor>());
}

void run_apart_from_hosts(c10::function_ref<void()> work) {
  if (!has_peer_hosts()) return work();
  const distributed::LocalScope alone;
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const auto restore = c10::make_scope_exit(
      [&, state = generator_state(generator)] { set_generator_state(generator, state); });
  work();
  mark_step_boundary();
}

}  // namespace firesteel::detail

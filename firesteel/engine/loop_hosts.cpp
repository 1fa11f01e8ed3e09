// What is particular to the loops of a slice's hosts. Their agreements wait in line behind the
// steps on the devices, so each is read some iterations after it was begun.

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>

#include "firesteel/backends/xla/hosts.h"
#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/engine/loop.h"

namespace firesteel::detail {
namespace {

// One step runs and one waits, while the host prepares a third.
constexpr size_t kMostOpenVotes = 2;
// An agreement has the three requests, and then the time.
constexpr size_t kRequestFields = 3;

}  // namespace

void Loop::join_hosts() {
  if (std::exchange(with_hosts_, true)) return;
  const int64_t size = cursor_.size().value_or(0);
  const auto [longest, minus_shortest, unused, more] = agree("the start of a run", {size, -size});
  if (longest != -minus_shortest) {
    fail("Engine::run", "expected the same data on every host, but got from ", -minus_shortest,
         " to ", longest, " batches");
  }
  follow_first_host();
}

// The order of the samples and the dropout masks come from these two.
void Loop::follow_first_host() {
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const Value first =
      same_as_first_host(Dict{{"random", generator_state(generator)}, {"order", cursor_.order()}},
                         "the sharing of the seeds");
  set_generator_state(generator, first.as<Dict>().get<at::Tensor>("random").clone());
  cursor_.follow(first.as<Dict>().at("order"));
  xla::watch_next_batch();
}

// What all hosts ask for at once is done at once, as in one process: each of them has asked, so
// each waits for that vote. What only some ask for is done when all read the vote.
void Loop::vote_with_hosts(std::string_view what, const Agreement& own, Next next) {
  if (next == Next::epoch) follow_first_host();
  open_votes_.push_back({HostVote(what, own), own[0] != 0});
  if (std::any_of(own.begin(), own.begin() + kRequestFields, std::identity())) {
    Agreement of_all = open_votes_.back().vote.smallest();
    of_all.back() = 0;
    accept(of_all);
  }
  while (open_votes_.size() > (next == Next::iteration ? kMostOpenVotes : 0)) {
    HostVote vote = std::move(open_votes_.front().vote);
    open_votes_.pop_front();
    Agreement of_some = vote.largest();
    for (size_t i = 0; i < kRequestFields; ++i) of_some.at(i) -= vote.smallest().at(i);
    accept(of_some);
  }
}

bool Loop::awaits_termination() const {
  return std::ranges::any_of(open_votes_, &OpenVote::asks_to_terminate);
}

}  // namespace firesteel::detail

#include "firesteel/distributed/channel.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/distributed/transport/closing.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel::detail {
namespace {

using Works = std::vector<c10::intrusive_ptr<c10d::Work>>;

enum Tag : uint8_t { kAgreementTag, kGatherTag, kSumTag };

// Up to here, a sum is quicker when each rank sends its tensor to all others, in one step and with
// no worker thread, than in the several steps of Gloo's ring.
constexpr size_t kLargestDirectSum = size_t{1} << 20;
constexpr int kMostRanksOfDirectSum = 8;

/// What goes round in an agreement. Each number becomes the largest that any rank has.
struct Ballot {
  int64_t subject;
  int64_t inverted_subject;
  Agreement values;
};

}  // namespace

Channel::Channel(int64_t id, std::vector<int> ranks, BackendSetup setup, const std::string& address,
                 Watchdog& watchdog)
    : ranks_(std::move(ranks)), setup_(std::move(setup)), watchdog_(watchdog), progress_{id} {
  constexpr std::string_view what = "connecting the ranks";
  const Watchdog::Wait waiting(watchdog_, progress_, what);
  try {
    gloo_ = make_gloo(setup_, address);
  } catch (const std::exception& error) {
    fail(kStartUp, "Gloo cannot connect the ranks from ", address, ": ", message_of(error),
         ". GLOO_SOCKET_IFNAME chooses another interface");
  }
}

Channel::~Channel() {
  if (will_close_) close_group(progress_.group, !failure_ && std::uncaught_exceptions() == 0);
}

c10::Device Channel::carrier_of(c10::Device device) {
  return device.is_cuda() && has_nccl() ? device : c10::kCPU;
}

c10d::Backend& Channel::backend_for(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return *gloo_;
  if (!nccl_) {
    BackendSetup setup = setup_;
    setup.store = c10::make_intrusive<c10d::PrefixStore>("nccl", setup_.store);
    nccl_ = make_nccl(setup);
  }
  return *nccl_;
}

// In each round, a rank hears of twice as many others.
Agreement Channel::agree(std::string_view what, const Agreement& own) {
  if (failure_) report_failure(what);
  constexpr int64_t kNumbers = sizeof(Ballot) / sizeof(int64_t);
  at::Tensor mine = host_tensor({kNumbers}, at::kLong);
  at::Tensor theirs = host_tensor({kNumbers}, at::kLong);
  const auto subject = static_cast<int64_t>(text_digest(what));
  const Ballot& ballot = *new (mine.data_ptr()) Ballot{subject, ~subject, own};
  for (int distance = 1; distance < size(); distance *= 2) {
    exchange(mine, theirs, distance, what);
    auto* const numbers = mine.mutable_data_ptr<int64_t>();
    std::transform(numbers, numbers + kNumbers, theirs.const_data_ptr<int64_t>(), numbers,
                   [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  ++progress_.agreements;
  if (ballot.subject != ~ballot.inverted_subject) report_disagreement(what);
  return ballot.values;
}

void Channel::exchange(at::Tensor& own, at::Tensor& theirs, int distance, std::string_view what) {
  Works works;
  std::vector<at::Tensor> in{theirs};
  std::vector<at::Tensor> out{own};
  try {
    works = {gloo_->recv(in, (rank() + size() - distance) % size(), kAgreementTag),
             gloo_->send(out, (rank() + distance) % size(), kAgreementTag)};
    const Watchdog::Wait waiting(watchdog_, progress_, what, [&works] {
      for (const auto& work : works) work->abort();
    });
    if (works[0]->wait(setup_.timeout) && works[1]->wait(setup_.timeout)) return;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the watchdog knows more.
  }
  report_failure(what);
}

void Channel::report_disagreement(std::string_view what) {
  constexpr int64_t kLongestName = 240;
  const at::Tensor own = at::zeros({kLongestName + 1}, at::kByte);
  what.copy(bytes_of(own).data(), kLongestName);
  const std::vector<at::Tensor> all = all_gather(own, "an error");
  const auto other = std::ranges::find_if(all, [&](const auto& name) { return !name.equal(own); });
  failure_ =
      concat("every rank must make the same calls, but rank ", ranks_[rank()], " is at ", what);
  if (other != all.end()) {
    *failure_ += concat(" and rank ", ranks_[other - all.begin()], " at ", bytes_of(*other).data());
  }
  *failure_ += kOneRankHint;
  fail("Distributed", *failure_);
}

void Channel::report_failure(std::string_view what) {
  if (!failure_) {
    const Watchdog::Wait waiting(watchdog_, {.group = -1}, what);
    failure_ = watchdog_.explain();
  }
  fail("Distributed", *failure_, " (rank ", ranks_[rank()], " was waiting at ", what,
       "; FIRESTEEL_TIMEOUT is ", std::chrono::duration<double>(setup_.timeout).count(), " s)");
}

template <class Start>
Channel::Transfer Channel::start(std::string_view what, const Start& start) {
  if (failure_) report_failure(what);
  ++progress_.transfers;
  try {
    Transfer transfer{start(), progress_, what};
    if (nccl_ && !std::exchange(will_close_, true)) close_at_exit(progress_.group, nccl_);
    return transfer;
  } catch (const c10::Error& error) {
    fail(what, message_of(error));
  } catch (const std::exception&) {
    report_failure(what);
  }
}

void Channel::wait(const Transfer& transfer) {
  try {
    const Watchdog::Wait waiting(watchdog_, transfer.progress, transfer.what);
    // On NCCL this makes the stream wait, and not the host.
    for (const auto& part : transfer.parts) part->wait();
  } catch (const c10::Error& error) {
    fail(transfer.what, message_of(error));
  } catch (const std::exception&) {
    report_failure(transfer.what);
  }
  if (transfer.finish) transfer.finish();
}

Channel::Transfer Channel::start_all_reduce(const at::Tensor& tensor, c10d::ReduceOp::RedOpType op,
                                            std::string_view what) {
  std::vector<at::Tensor> own{tensor};
  if (!tensor.is_cpu() || op != c10d::ReduceOp::SUM || size() > kMostRanksOfDirectSum ||
      tensor.nbytes() * (size() - 1) > kLargestDirectSum) {
    c10d::AllreduceOptions options;
    options.reduceOp = op;
    return start(what, [&] { return Works{backend_for(tensor).allreduce(own, options)}; });
  }
  std::vector<at::Tensor> terms(size(), tensor);
  Transfer transfer = start(what, [&] {
    Works works;
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank()) continue;
      std::vector<at::Tensor> in{terms[peer] = at::empty_like(tensor)};
      works.push_back(gloo_->recv(in, peer, kSumTag));
      works.push_back(gloo_->send(own, peer, kSumTag));
    }
    return works;
  });
  // In the same order on every rank, so that all get the same bits.
  transfer.finish = [terms = std::move(terms), sum = tensor]() mutable {
    for (size_t i = 1; i + 1 < terms.size(); ++i) terms[0].add_(terms[i]);
    if (terms.size() > 1) at::add_out(sum, terms[0], terms.back());
  };
  return transfer;
}

void Channel::broadcast(const at::Tensor& tensor, int source, std::string_view what) {
  std::vector<at::Tensor> bytes{tensor.view(-1).view(at::kByte)};
  c10d::BroadcastOptions options;
  options.rootRank = source;
  wait(start(what, [&] { return Works{backend_for(tensor).broadcast(bytes, options)}; }));
}

std::vector<at::Tensor> Channel::all_gather(const at::Tensor& tensor, std::string_view what) {
  std::vector<at::Tensor> own{tensor.view(-1).view(at::kByte)};
  std::vector<at::Tensor> all;
  std::vector<std::vector<at::Tensor>> bytes(1);
  for (int peer = 0; peer < size(); ++peer) {
    bytes[0].push_back(all.emplace_back(at::empty_like(tensor)).view(-1).view(at::kByte));
  }
  wait(start(what, [&] { return Works{backend_for(tensor).allgather(bytes, own)}; }));
  return all;
}

std::vector<at::Tensor> Channel::gather(const at::Tensor& bytes, std::span<const int64_t> sizes,
                                        std::string_view what) {
  std::vector<at::Tensor> all{bytes};
  wait(start(what, [&] {
    if (rank() != 0) return Works{gloo_->send(all, 0, kGatherTag)};
    Works works;
    for (int peer = 1; peer < size(); ++peer) {
      std::vector<at::Tensor> in{all.emplace_back(host_tensor({sizes[peer]}, at::kByte))};
      works.push_back(gloo_->recv(in, peer, kGatherTag));
    }
    return works;
  }));
  if (rank() != 0) all.clear();
  return all;
}

}  // namespace firesteel::detail

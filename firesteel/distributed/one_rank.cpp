#include "firesteel/distributed/one_rank.h"

#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/distributed/process_role.h"

namespace firesteel {
namespace {

bool is_the_one(std::string_view where, const distributed::OneRankOptions& options) {
  using namespace distributed;
  const int size = options.local && options.rank > 0 ? get_nproc_per_node() : get_world_size();
  if (options.rank < 0 || options.rank >= size) {
    detail::fail(where, "expected a rank from 0 to ", size - 1, ", got ", options.rank);
  }
  return options.rank == (options.local ? get_local_rank() : get_rank());
}

void run_alone(const std::function<void()>& work) {
  const distributed::LocalScope alone;
  work();
}

}  // namespace

void detail::run_on_one_rank(const std::function<void()>& work,
                             const distributed::OneRankOptions& options) {
  const bool on_its_host = options.local || process_role().host == 0;
  if (has_peer_hosts()) mark_step_boundary();
  if (is_the_one("one_rank_only", options) && on_its_host)
    run_apart_from_hosts([&] { run_alone(work); });
  if (options.with_barrier && has_partners()) agree("the barrier of one_rank_only");
}

void distributed::one_rank_first(const std::function<void()>& work, const OneRankOptions& options) {
  const bool first = is_the_one("one_rank_first", options);
  if (first) run_alone(work);
  if (detail::has_peers()) detail::agree("one_rank_first");
  if (!first) run_alone(work);
}

}  // namespace firesteel

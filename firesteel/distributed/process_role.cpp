#include "firesteel/distributed/process_role.h"

#include "firesteel/backends/xla/hosts.h"
#include "firesteel/core/planning.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel::detail {

ProcessRole process_role() {
  const std::optional<int> host = xla::host_index();
  ProcessRole role{.rank = placement().rank,
                   .host = host.value_or(0),
                   .has_other_ranks = placement().world_size > 1,
                   .has_other_hosts = host.has_value()};
  role.keeps_records = role.is_main() && !is_planning();
  return role;
}

}  // namespace firesteel::detail

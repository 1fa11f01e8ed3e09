#include "firesteel/distributed/ranks.h"

#include <algorithm>

#include "firesteel/core/console.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/distributed/transport/backends.h"
#include "firesteel/distributed/world.h"
#include "firesteel/io/launch/placement.h"
#include "firesteel/io/process/host_name.h"

namespace firesteel {
namespace {

std::vector<int> nodes_by_rank() {
  return distributed::get_world_size() > 1 ? detail::World::get().nodes() : std::vector{0};
}

}  // namespace

bool detail::has_peers() {
  return placement().world_size > 1 && StepContext::current().local_scopes == 0;
}

namespace distributed {

int get_rank() { return detail::placement().rank; }
int get_world_size() { return detail::placement().world_size; }
int get_local_rank() { return detail::placement().local_rank; }
int get_node_rank() { return nodes_by_rank()[get_rank()]; }
int get_nnodes() { return std::ranges::max(nodes_by_rank()) + 1; }

int get_nproc_per_node() {
  return static_cast<int>(std::ranges::count(nodes_by_rank(), get_node_rank()));
}

bool is_main_process() { return detail::process_role().is_main(); }

c10::Device device() { return firesteel::device("auto"); }

std::string hostname() { return detail::own_host_name(); }

std::string backend() {
  if (get_world_size() == 1) return "serial";
  return detail::has_nccl() && device().is_cuda() ? "nccl" : "gloo";
}

std::vector<std::string> available_backends() {
  std::vector<std::string> names;
  if (detail::has_gloo()) names.emplace_back("gloo");
  if (detail::has_nccl()) names.emplace_back("nccl");
  return names;
}

void show_config() {
  detail::write_notice(detail::concat(
      "firesteel: rank ", get_rank(), " of ", get_world_size(), ", local rank ", get_local_rank(),
      " of ", get_nproc_per_node(), ", node ", get_node_rank(), " of ", get_nnodes(), " (",
      hostname(), "), on ", device(), " with ", backend()));
}

LocalScope::LocalScope() { ++detail::StepContext::to_change().local_scopes; }

LocalScope::~LocalScope() { --detail::StepContext::to_change().local_scopes; }

}  // namespace distributed
}  // namespace firesteel

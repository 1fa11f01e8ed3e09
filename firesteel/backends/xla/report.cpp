// Defines what devices/device.h declares of XLA's counters and operators.

#include <fstream>
#include <nlohmann/json.hpp>

#include "firesteel/backends/xla/aten/registry.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/core/console.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"
#include "firesteel/io/process/environment.h"
#include "firesteel/io/process/forks.h"

namespace firesteel {
namespace {

const struct ReportAtExit {
  ~ReportAtExit() {
    const auto path = detail::optional_variable("FIRESTEEL_XLA_REPORT");
    if (!path || !home.is_here()) return;
    // In place, since it may be a pipe, or a file that a script holds open.
    detail::reserve_standard_descriptors();
    const detail::BrokenPipeGuard guard;
    if (!(std::ofstream(*path) << to_json(xla_report()) << '\n' << std::flush)) {
      detail::warn("xla: cannot write the report to ", *path);
    }
  }

  detail::HomeProcess home;
} kReportAtExit;

}  // namespace

XlaReport xla_report() {
  detail::xla::Counters& counters = detail::xla::counters();
  XlaReport now{.compiles = counters.compiles,
                .cache_hits = counters.cache_hits,
                .executions = counters.executions,
                .transfers_to_host = counters.transfers_to_host,
                .transfers_to_device = counters.transfers_to_device,
                .live_buffers = counters.live_buffers};
  for (const auto& memory : counters.memory) now.live_bytes += memory.bytes;
  const std::scoped_lock lock(counters.fallbacks_mutex);
  now.fallbacks = counters.fallbacks;
  return now;
}

std::string to_json(const XlaReport& report) {
  return nlohmann::ordered_json{{"compiles", report.compiles},
                                {"cache_hits", report.cache_hits},
                                {"executions", report.executions},
                                {"transfers_to_host", report.transfers_to_host},
                                {"transfers_to_device", report.transfers_to_device},
                                {"live_buffers", report.live_buffers},
                                {"live_bytes", report.live_bytes},
                                {"fallbacks", report.fallbacks}}
      .dump();
}

std::vector<std::string> xla_lowered_operators() { return detail::xla::lowered_operators(); }

}  // namespace firesteel

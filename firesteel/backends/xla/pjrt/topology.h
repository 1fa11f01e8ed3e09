#pragma once

#include <string>
#include <vector>

#include "firesteel/backends/xla/pjrt/compile_options.h"
#include "firesteel/backends/xla/pjrt/description.h"

namespace firesteel::detail::xla::pjrt {

/// Devices that this machine need not have. Programs can be compiled for them, and not run.
class Topology {
 public:
  /// `name` is the plugin's, as in "v5e:2x2".
  Topology(const Plugin& plugin, const std::string& name, const NamedValues& options);

  const Plugin& plugin() const { return *topology_.get_deleter().plugin; }
  std::vector<Description> devices() const;
  Owned<PJRT_Executable> compile(std::string stablehlo, const CompileOptions& options) const;

 private:
  Owned<PJRT_TopologyDescription> topology_;
};

}  // namespace firesteel::detail::xla::pjrt

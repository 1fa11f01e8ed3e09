#include "firesteel/backends/xla/pjrt/topology.h"

#include <span>

namespace firesteel::detail::xla::pjrt {

Topology::Topology(const Plugin& plugin, const std::string& name, const NamedValues& options) {
  const std::vector<PJRT_NamedValue> values = to_named_values(options);
  auto args = make_args<PJRT_TopologyDescription_Create_Args>();
  args.topology_name = name.data();
  args.topology_name_size = name.size();
  args.create_options = values.data();
  args.num_options = values.size();
  plugin.check(plugin.api().PJRT_TopologyDescription_Create(&args),
               "describe the topology " + name);
  topology_ = Owned<PJRT_TopologyDescription>(args.topology, {&plugin});
}

std::vector<Description> Topology::devices() const {
  auto args = make_args<PJRT_TopologyDescription_GetDeviceDescriptions_Args>();
  args.topology = topology_.get();
  plugin().check(plugin().api().PJRT_TopologyDescription_GetDeviceDescriptions(&args),
                 "describe the devices");
  std::vector<Description> all;
  for (PJRT_DeviceDescription* const device : std::span(args.descriptions, args.num_descriptions)) {
    all.push_back(describe(plugin(), device));
  }
  return all;
}

Owned<PJRT_Executable> Topology::compile(std::string stablehlo,
                                         const CompileOptions& options) const {
  const PJRT_Program program = as_program(stablehlo);
  const std::string serialized_options = options.serialize();
  auto args = make_args<PJRT_Compile_Args>();
  args.topology = topology_.get();
  args.program = &program;
  args.compile_options = serialized_options.data();
  args.compile_options_size = serialized_options.size();
  plugin().check(plugin().api().PJRT_Compile(&args), "compile a program");
  return {args.executable, {&plugin()}};
}

}  // namespace firesteel::detail::xla::pjrt

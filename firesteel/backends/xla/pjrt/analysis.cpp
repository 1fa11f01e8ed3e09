#include "firesteel/backends/xla/pjrt/analysis.h"

namespace firesteel::detail::xla::pjrt {

std::optional<ProgramMemory> memory_of(const Plugin& plugin, PJRT_Executable* executable) {
  Padded<PJRT_Executable_GetCompiledMemoryStats_Args> padded;
  auto& args = padded.args;
  args.executable = executable;
  if (!plugin.succeeded(plugin.api().PJRT_Executable_GetCompiledMemoryStats(&args))) {
    return std::nullopt;
  }
  return ProgramMemory{.code = args.generated_code_size_in_bytes,
                       .arguments = args.argument_size_in_bytes,
                       .outputs = args.output_size_in_bytes,
                       .aliased = args.alias_size_in_bytes,
                       .temporaries = args.temp_size_in_bytes};
}

NamedValues costs_of(const Plugin& plugin, PJRT_Executable* executable) {
  auto args = make_args<PJRT_Executable_GetCostAnalysis_Args>();
  args.executable = executable;
  if (!plugin.succeeded(plugin.api().PJRT_Executable_GetCostAnalysis(&args))) return {};
  return read_named_values(args.properties, args.num_properties);
}

}  // namespace firesteel::detail::xla::pjrt

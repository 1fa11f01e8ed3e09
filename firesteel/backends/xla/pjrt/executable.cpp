#include "firesteel/backends/xla/pjrt/executable.h"

namespace firesteel::detail::xla::pjrt {

Executable::Executable(const Plugin& plugin, PJRT_LoadedExecutable* loaded)
    : loaded_(loaded, {&plugin}) {
  auto get = make_args<PJRT_LoadedExecutable_GetExecutable_Args>();
  get.loaded_executable = loaded;
  plugin.check(plugin.api().PJRT_LoadedExecutable_GetExecutable(&get), "inspect a program");
  executable_ = Owned<PJRT_Executable>(get.executable, {&plugin});

  auto count = make_args<PJRT_Executable_NumOutputs_Args>();
  count.executable = executable_.get();
  plugin.check(plugin.api().PJRT_Executable_NumOutputs(&count), "inspect a program");
  output_count_ = count.num_outputs;
}

Executable::LaunchResult Executable::launch(std::span<PJRT_Buffer* const> arguments, size_t devices,
                                            std::span<const int64_t> kept, int launch_id) const {
  Padded<PJRT_ExecuteOptions> options;
  options.args.launch_id = launch_id;
  options.args.non_donatable_input_indices = kept.data();
  options.args.num_non_donatable_input_indices = kept.size();

  const size_t argument_count = arguments.size() / devices;
  std::vector<PJRT_Buffer*> outputs(output_count_ * devices);
  std::vector<PJRT_Buffer* const*> argument_lists(devices);
  std::vector<PJRT_Buffer**> output_lists(devices);
  std::vector<PJRT_Event*> done(devices);
  for (size_t i = 0; i < devices; ++i) {
    argument_lists[i] = arguments.data() + i * argument_count;
    output_lists[i] = outputs.data() + i * output_count_;
  }

  auto args = make_args<PJRT_LoadedExecutable_Execute_Args>();
  args.executable = loaded_.get();
  args.options = &options.args;
  args.argument_lists = argument_lists.data();
  args.num_devices = devices;
  args.num_args = argument_count;
  args.output_lists = output_lists.data();
  args.device_complete_events = done.data();
  plugin().check(plugin().api().PJRT_LoadedExecutable_Execute(&args), "run a program");

  LaunchResult launch;
  for (PJRT_Event* const event : done) launch.done.emplace_back(plugin(), event);
  launch.outputs.reserve(outputs.size());
  for (PJRT_Buffer* const output : outputs) {
    launch.outputs.emplace_back(plugin(), output);
  }
  return launch;
}

std::optional<std::string> Executable::serialize() const {
  auto args = make_args<PJRT_Executable_Serialize_Args>();
  args.executable = executable_.get();
  if (!plugin().succeeded(plugin().api().PJRT_Executable_Serialize(&args))) {
    return std::nullopt;
  }
  const std::unique_ptr<PJRT_SerializedExecutable, void (*)(PJRT_SerializedExecutable*)> owner(
      args.serialized_executable, args.serialized_executable_deleter);
  return std::string(args.serialized_bytes, args.serialized_bytes_size);
}

}  // namespace firesteel::detail::xla::pjrt

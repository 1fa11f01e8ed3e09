#include "firesteel/xla/pjrt/executable.h"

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

Executable::Launch Executable::launch(std::span<PJRT_Buffer* const> arguments,
                                      std::span<const int64_t> kept) const {
  Padded<PJRT_ExecuteOptions> options;
  options.args.non_donatable_input_indices = kept.data();
  options.args.num_non_donatable_input_indices = kept.size();

  std::vector<PJRT_Buffer*> outputs(output_count_);
  PJRT_Buffer* const* const argument_list = arguments.data();
  PJRT_Buffer** const output_list = outputs.data();
  PJRT_Event* done = nullptr;

  auto args = make_args<PJRT_LoadedExecutable_Execute_Args>();
  args.executable = loaded_.get();
  args.options = &options.args;
  args.argument_lists = &argument_list;
  args.num_devices = 1;
  args.num_args = arguments.size();
  args.output_lists = &output_list;
  args.device_complete_events = &done;
  plugin().check(plugin().api().PJRT_LoadedExecutable_Execute(&args), "run a program");

  Launch launch{.outputs = {}, .done = Event(plugin(), done)};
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

#pragma once

// With FAKE_TPU_HOST, 0 or 1, the fake TPU is one of two hosts with four cores each. They meet
// through two pipes in the folder FAKE_TPU_SLICE. For a program on all eight cores, each host sends
// the other its arguments, and both compute all of it. They fail if their programs or launch ids
// differ. The log gets "waited" whenever a result of the newest such program is read, which on a
// real device would leave it idle.

#include <sys/stat.h>

#include <csignal>
#include <cstring>
#include <set>
#include <span>
#include <vector>

#include "fake_tpu.h"

namespace fake_tpu {

constexpr size_t kOwnCores = kCores / 2;

struct Slice {
  size_t host = std::stoi(setting("FAKE_TPU_HOST"));
  std::ifstream in;
  std::ofstream out;
  PJRT_Client* client = nullptr;
  std::map<const void*, uint64_t> digests;  // Of each executable's text.
  std::set<PJRT_Buffer*> newest_results;
};

inline Slice& slice() {
  static auto* const instance = new Slice;
  return *instance;
}

// Opening a pipe waits for its other end.
inline void join_slice(PJRT_Client* client) {
  std::signal(SIGPIPE, SIG_IGN);
  slice().client = client;
  for (const size_t sender : {0, 1}) {
    const std::string pipe = setting("FAKE_TPU_SLICE") + ("/from" + std::to_string(sender));
    mkfifo(pipe.c_str(), 0600);
    sender == slice().host ? slice().out.open(pipe) : slice().in.open(pipe);
  }
}

// Both hosts' bytes have one length. False if the other has ended.
inline bool swap_with_other_host(std::span<char> bytes) {
  std::string other(bytes.size(), '\0');
  for (const size_t sender : {0, 1}) {
    if (sender == slice().host) {
      slice().out.write(bytes.data(), std::ssize(bytes)).flush();
    } else {
      slice().in.read(other.data(), std::ssize(other));
    }
  }
  other.copy(bytes.data(), bytes.size());
  return slice().in && slice().out;
}

// The other host's argument in the place of `own`, on one of that host's cores.
inline PJRT_Buffer* counterpart_of(PJRT_Buffer* own, PJRT_Device* core) {
  await_and_destroy(must(cpu->PJRT_Buffer_ReadyEvent, {.buffer = own}).event);
  std::string bytes(must(cpu->PJRT_Buffer_ToHostBuffer, {.src = own}).dst_size, '\0');
  await_and_destroy(must(cpu->PJRT_Buffer_ToHostBuffer,
                         {.src = own, .dst = bytes.data(), .dst_size = bytes.size()})
                        .event);
  swap_with_other_host(bytes);
  const auto shape = must(cpu->PJRT_Buffer_Dimensions, {.buffer = own});
  const auto made =
      must(cpu->PJRT_Client_BufferFromHostBuffer,
           {.client = slice().client,
            .data = bytes.data(),
            .type = must(cpu->PJRT_Buffer_ElementType, {.buffer = own}).type,
            .dims = shape.dims,
            .num_dims = shape.num_dims,
            .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
            .device = core});
  await_and_destroy(made.done_with_host_buffer);
  return made.buffer;
}

inline PJRT_Error* compare_launches(const PJRT_LoadedExecutable_Execute_Args& args) {
  const std::array<uint64_t, 2> own{slice().digests.at(args.executable),
                                    static_cast<uint64_t>(args.options->launch_id)};
  std::array other = own;
  if (!swap_with_other_host({reinterpret_cast<char*>(other.data()), sizeof(other)}))
    return make_error("the other host has ended");
  if (own[0] != other[0]) return make_error("the hosts launched different programs");
  if (own[1] != other[1]) return make_error("the hosts gave different launch ids");
  if (own[1] == 0) return make_error("a program on several hosts has no launch id");
  note("launch " + std::to_string(own[1]));
  return nullptr;
}

inline PJRT_Error* execute_on_slice(PJRT_LoadedExecutable_Execute_Args* args, size_t results) {
  const auto cores =
      must(cpu->PJRT_LoadedExecutable_AddressableDevices, {.executable = args->executable});
  if (cores.num_addressable_devices != kCores) return cpu->PJRT_LoadedExecutable_Execute(args);
  if (args->num_devices != kOwnCores) return make_error("expected arguments for this host's cores");
  if (PJRT_Error* const error = compare_launches(*args)) return error;

  const size_t own = slice().host * kOwnCores;
  const size_t other = kOwnCores - own;
  std::array<std::vector<PJRT_Buffer*>, kOwnCores> theirs;  // Arguments, and then results.
  std::array<PJRT_Buffer* const*, kCores> arguments{};
  std::array<PJRT_Buffer**, kCores> outputs{};
  std::array<PJRT_Event*, kCores> done{};
  for (size_t i = 0; i < kOwnCores; ++i) {
    for (PJRT_Buffer* const buffer : std::span(args->argument_lists[i], args->num_args))
      theirs[i].push_back(counterpart_of(buffer, cores.addressable_devices[other + i]));
    theirs[i].resize(args->num_args + results);
    arguments[own + i] = args->argument_lists[i];
    outputs[own + i] = args->output_lists[i];
    arguments[other + i] = theirs[i].data();
    outputs[other + i] = theirs[i].data() + args->num_args;
  }
  PJRT_LoadedExecutable_Execute_Args all = *args;
  all.num_devices = kCores;
  all.argument_lists = arguments.data();
  all.output_lists = outputs.data();
  all.device_complete_events = done.data();
  if (PJRT_Error* const error = cpu->PJRT_LoadedExecutable_Execute(&all)) return error;
  for (size_t i = 0; i < kOwnCores; ++i) {
    args->device_complete_events[i] = done[own + i];
    await_and_destroy(done[other + i]);
    for (PJRT_Buffer* const buffer : theirs[i]) must(cpu->PJRT_Buffer_Destroy, {.buffer = buffer});
  }
  const std::scoped_lock lock(fake().mutex);
  slice().newest_results = {args->output_lists[0], args->output_lists[0] + results};
  return nullptr;
}

// A serialized executable begins with its digest.
inline void follow_digests(PJRT_Api& api) {
  static const PJRT_Api plain = api;
  api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
    PJRT_Error* const error = plain.PJRT_Client_Compile(args);
    slice().digests[args->executable] =
        std::hash<std::string_view>()({args->program->code, args->program->code_size});
    return error;
  };
  api.PJRT_LoadedExecutable_GetExecutable = [](PJRT_LoadedExecutable_GetExecutable_Args* args) {
    PJRT_Error* const error = plain.PJRT_LoadedExecutable_GetExecutable(args);
    slice().digests[args->executable] = slice().digests.at(args->loaded_executable);
    return error;
  };
  api.PJRT_Executable_Serialize = [](PJRT_Executable_Serialize_Args* args) {
    PJRT_Error* const error = plain.PJRT_Executable_Serialize(args);
    if (error != nullptr) return error;
    static std::string bytes;
    bytes.assign(reinterpret_cast<const char*>(&slice().digests.at(args->executable)),
                 sizeof(uint64_t));
    bytes.append(args->serialized_bytes, args->serialized_bytes_size);
    args->serialized_bytes = bytes.data();
    args->serialized_bytes_size = bytes.size();
    return error;
  };
  api.PJRT_Executable_DeserializeAndLoad = [](PJRT_Executable_DeserializeAndLoad_Args* args) {
    uint64_t digest = 0;
    std::memcpy(&digest, args->serialized_executable, sizeof(digest));
    args->serialized_executable += sizeof(digest);
    args->serialized_executable_size -= sizeof(digest);
    PJRT_Error* const error = plain.PJRT_Executable_DeserializeAndLoad(args);
    slice().digests[args->loaded_executable] = digest;
    return error;
  };
}

inline void become_host(PJRT_Api& api) {
  follow_digests(api);
  static const PJRT_Api plain = api;
  api.PJRT_Client_Create = [](PJRT_Client_Create_Args* args) {
    PJRT_Error* const error = plain.PJRT_Client_Create(args);
    if (error == nullptr) join_slice(args->client);
    return error;
  };
  api.PJRT_Client_AddressableDevices = [](PJRT_Client_AddressableDevices_Args* args) {
    PJRT_Error* const error = plain.PJRT_Client_AddressableDevices(args);
    args->addressable_devices += slice().host * kOwnCores;
    args->num_addressable_devices = kOwnCores;
    return error;
  };
  api.PJRT_DeviceDescription_ProcessIndex =
      [](PJRT_DeviceDescription_ProcessIndex_Args* args) -> PJRT_Error* {
    args->process_index =
        must(cpu->PJRT_DeviceDescription_Id, {.device_description = args->device_description}).id /
        static_cast<int>(kOwnCores);
    return nullptr;
  };
  api.PJRT_Buffer_ToHostBuffer = [](PJRT_Buffer_ToHostBuffer_Args* args) {
    if (const std::scoped_lock lock(fake().mutex); slice().newest_results.contains(args->src))
      note("waited");
    return plain.PJRT_Buffer_ToHostBuffer(args);
  };
  api.PJRT_Buffer_Destroy = [](PJRT_Buffer_Destroy_Args* args) {
    {
      const std::scoped_lock lock(fake().mutex);
      slice().newest_results.erase(args->buffer);
    }
    return plain.PJRT_Buffer_Destroy(args);
  };
}

}  // namespace fake_tpu

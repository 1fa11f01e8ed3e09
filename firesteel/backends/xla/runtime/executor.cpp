#include "firesteel/backends/xla/runtime/executor.h"

#include <algorithm>
#include <climits>

#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/compiler.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/activity.h"
#include "firesteel/devices/host_memory.h"

namespace firesteel::detail::xla {
namespace {

constexpr size_t kMostPrograms = 256;

constexpr size_t kMostRunning = 96;

// How many runs of a program may be unfinished. One runs and one waits while the host records a
// third. A small program ends before a waiting host has woken up, and the device would then be
// idle. So as many more may wait as fit in a little memory.
size_t most_running_of(int64_t program_bytes) {
  if (program_bytes == 0) return 2;  // The plugin does not tell.
  constexpr int64_t kBytesOfAll = int64_t{64} << 20;
  return std::clamp<int64_t>(kBytesOfAll / program_bytes, 2, 24);
}

// For a buffer that is in parts among other replicas than a program's, which is rare.
Lazy whole_copy_of(const LazyNode& buffer, BufferPlacement placement) {
  std::string bytes(bytes_of(buffer.type), '\0');
  download(buffer, bytes.data());
  return upload(buffer.type, bytes.data(), placement);
}

std::vector<pjrt::Buffer> take_donated(const Linearization& trace) {
  std::vector<pjrt::Buffer> handles;
  handles.reserve(trace.buffers.size());
  for (int64_t i = 0; i < std::ssize(trace.buffers); ++i) {
    if (trace.donated_to[i] < 0 || trace.buffers[i]->mark.escapes) continue;
    trace.buffers[i]->payload_as<DeviceBuffer>().move_handles_to(handles);
  }
  return handles;
}

}  // namespace

Executor::CachedProgram& Executor::program_for(const Linearization& trace, Cut cut) {
  auto found = programs_.find(trace.fingerprint);
  if (cut == Cut::step || cut == Cut::next_step ||
      ActivityScope::current() == ActivityScope::step) {
    watch_.observe(trace, found == programs_.end());
  }
  if (found != programs_.end() && is_outdated(found->second.compiled)) {
    drain(0);
    programs_.erase(std::exchange(found, programs_.end()));
  }
  if (found == programs_.end()) {
    CachedProgram program{.compiled = compile(trace, device_)};
    const pjrt::Executable& executable = program.compiled.executable;
    if (const auto memory = executable.memory()) {
      program.fresh_bytes = memory->total() - memory->arguments;
      program.all_bytes = memory->total();
    }
    if (is_accelerator()) {
      program.flops =
          std::max(pjrt::find_value<double>(executable.costs(), "flops").value_or(0), 0.0);
    }
    if (programs_.size() == kMostPrograms) {
      drain(0);
      programs_.erase(std::ranges::min_element(
          programs_, {}, [](const auto& entry) { return entry.second.last_run; }));
    }
    found = programs_.emplace(trace.fingerprint, std::move(program)).first;
  }
  found->second.last_run = ++runs_;
  return found->second;
}

// Linux promises more memory than it has, and kills the process that then uses it.
void Executor::make_room(const CachedProgram& program, size_t devices) const {
  static const bool on_host = client().platform() == "cpu";
  static const int64_t limit = host_memory_limit();
  const auto memories = std::span(counters().memory).subspan(device_, devices);
  int64_t needed = 0;
  for (const Counters::Memory& memory : memories) needed += memory.bytes + program.fresh_bytes;
  if (on_host && needed > limit) {
    fail("xla", "cannot run a program: the device is out of memory. It needs ", needed,
         " bytes, and the machine has ", limit,
         ". Use a smaller batch (with gradient accumulation), use bf16, or free tensors");
  }
  for (Counters::Memory& memory : memories) {
    memory.peak = std::max(memory.peak.load(), memory.bytes + program.fresh_bytes);
  }
}

// `copies` keeps what was made for this launch alone.
std::vector<PJRT_Buffer*> Executor::place_arguments(const Linearization& trace,
                                                    CachedProgram& program, size_t devices,
                                                    Lazies& copies) const {
  const BufferPlacement everywhere{device_, trace.replicas};
  const size_t count = trace.parameter_count();
  std::vector<PJRT_Buffer*> arguments(count * devices);
  size_t next = 0;
  const auto pass = [&](const LazyNode& buffer) {
    const auto& held = buffer.payload_as<DeviceBuffer>();
    held.replicate(static_cast<int>(devices));
    for (size_t i = 0; i < devices; ++i) arguments[i * count + next] = held.on(i).get();
    ++next;
  };
  for (const LazyNode* buffer : trace.buffers) {
    const bool fits = buffer->split == 1 || buffer->split == trace.replicas;
    pass(fits ? *buffer : *copies.emplace_back(whole_copy_of(*buffer, everywhere)).node());
  }
  for (size_t i = 0; i < kPackDtypes.size(); ++i) {
    if (trace.scalars.at(i).empty()) continue;
    Pack& pack = program.packs.at(i);
    if (std::string bytes = trace.pack_bytes(i); bytes != pack.bytes) {
      const LazyType type{kPackDtypes.at(i), {std::ssize(trace.scalars.at(i))}};
      pack.buffer = upload(type, bytes.data(), everywhere);
      pack.bytes = std::move(bytes);
    }
    pass(*pack.buffer.node());
  }
  return arguments;
}

// Much smaller programs do not count. Or a step that is followed by two of them would have to end
// before the next is launched.
void Executor::wait_for_turn(const CachedProgram& program) {
  drain(kMostRunning - 1);
  size_t room = most_running_of(program.all_bytes);
  for (size_t newer = 0; newer < running_.size(); ++newer) {
    const bool counts = running_[running_.size() - 1 - newer].all_bytes >= program.all_bytes / 2;
    if (counts && --room == 0) return drain(newer);
  }
}

// As JAX's: the program's fingerprint plus a count of launches. Among hosts it counts only what all
// of them launch. XLA's collectives meet by this number, so no two launches may have the same.
int Executor::next_launch_id(const CachedProgram& program, int replicas) const {
  uint64_t count = runs_;
  if (spans_hosts(device_, replicas)) {
    count = ++shared_work().launches;
    shared_work().programs.add(program.compiled.digest);
    for (const Pack& pack : program.packs) shared_work().programs.add(pack.bytes);
  }
  return static_cast<int>((program.compiled.digest + count) % INT_MAX) + 1;
}

Lazies Executor::run(const Linearization& trace, Cut cut) {
  CachedProgram& program = program_for(trace, cut);
  const size_t devices = replicas_of(device_, trace.replicas).local.size();
  make_room(program, devices);
  Lazies copies;
  const std::vector<PJRT_Buffer*> arguments = place_arguments(trace, program, devices, copies);

  const DeviceActivityScope activity(DeviceActivity::execute);
  wait_for_turn(program);
  auto launch = program.compiled.executable.launch(arguments, devices, trace.kept,
                                                   next_launch_id(program, trace.replicas));
  ++counters().executions;
  for (size_t i = 0; i < devices; ++i) counters().flops.at(device_ + i) += program.flops;
  running_.push_back({std::move(launch.done), take_donated(trace), program.all_bytes});
  const size_t count = trace.outputs.size();
  Lazies outputs;
  outputs.reserve(count);
  for (size_t output = 0; output < count; ++output) {
    DeviceBuffer::Handles handles;
    for (size_t i = 0; i < devices; ++i) {
      handles.push_back(std::move(launch.outputs[i * count + output]));
    }
    outputs.push_back(adopt_buffer(std::move(handles), trace.outputs[output]->type,
                                   {device_, trace.replicas, trace.output_in_parts[output]}));
  }
  return outputs;
}

void Executor::drain(size_t most) {
  while (running_.size() > most) {
    const RunningProgram oldest = std::move(running_.front());
    running_.pop_front();
    for (const pjrt::DeviceEvent& event : oldest.done) event.await("finish a program");
  }
}

}  // namespace firesteel::detail::xla

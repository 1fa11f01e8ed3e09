#include "firesteel/xla/runtime/executor.h"

#include <algorithm>

#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/host_memory.h"
#include "firesteel/devices/xla_activity.h"
#include "firesteel/xla/runtime/buffer.h"
#include "firesteel/xla/runtime/compiler.h"
#include "firesteel/xla/runtime/counters.h"

namespace firesteel::detail::xla {
namespace {

// One program runs and one waits, while the host records a third.
constexpr size_t kMostRunning = 2;
constexpr size_t kMostPrograms = 256;

PJRT_Buffer* handle_of(const Node& buffer) {
  return buffer.payload_as<DeviceBuffer>().buffer->get();
}

}  // namespace

Executor::Program& Executor::program_for(const Trace& trace, Cut cut) {
  auto found = programs_.find(trace.fingerprint);
  if (cut == Cut::step || ActivityScope::current() == ActivityScope::step) {
    watch_.observe(trace, found == programs_.end());
  }
  if (found == programs_.end()) {
    Program program{.executable = compile(trace, device_)};
    if (const auto memory = program.executable.memory()) {
      program.fresh_bytes = memory->total() - memory->arguments;
    }
    if (client().platform() == "tpu") {
      program.flops =
          std::max(pjrt::find_value<double>(program.executable.costs(), "flops").value_or(0), 0.0);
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
void Executor::make_room(const Program& program) const {
  static const bool on_host = client().platform() == "cpu";
  static const int64_t limit = host_memory_limit();
  Counters::Memory& memory = counters().memory.at(device_);
  const int64_t needed = memory.bytes + program.fresh_bytes;
  if (on_host && needed > limit) {
    fail("xla", "cannot run a program: the device is out of memory. It needs ", needed,
         " bytes, and the machine has ", limit,
         ". Use a smaller batch (with gradient accumulation), use bf16, or free tensors");
  }
  memory.peak = std::max(memory.peak.load(), needed);
}

Values Executor::run(const Trace& trace, Cut cut) {
  Program& program = program_for(trace, cut);
  make_room(program);
  std::vector<PJRT_Buffer*> arguments;
  arguments.reserve(trace.buffers.size() + kPackDtypes.size());
  for (const Node* buffer : trace.buffers) arguments.push_back(handle_of(*buffer));
  for (size_t i = 0; i < kPackDtypes.size(); ++i) {
    if (trace.scalars.at(i).empty()) continue;
    Pack& pack = program.packs.at(i);
    if (std::string bytes = trace.pack_bytes(i); bytes != pack.bytes) {
      const Type type{kPackDtypes.at(i), {std::ssize(trace.scalars.at(i))}};
      pack.buffer = upload(type, bytes.data(), device_);
      pack.bytes = std::move(bytes);
    }
    arguments.push_back(handle_of(*pack.buffer.node()));
  }

  const XlaActivityScope activity(XlaActivity::execute);
  drain(kMostRunning - 1);
  auto launch = program.executable.launch(arguments, trace.kept);
  ++counters().executions;
  counters().flops.at(device_) += program.flops;
  running_.push_back(std::move(launch.done));
  Values outputs;
  outputs.reserve(trace.outputs.size());
  for (size_t i = 0; i < trace.outputs.size(); ++i) {
    outputs.push_back(adopt_buffer(std::move(launch.outputs[i]), trace.outputs[i]->type, device_));
  }
  return outputs;
}

void Executor::drain(size_t most) {
  while (running_.size() > most) {
    const pjrt::Event oldest = std::move(running_.front());
    running_.pop_front();
    oldest.await("finish a program");
  }
}

}  // namespace firesteel::detail::xla

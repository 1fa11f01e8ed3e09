#pragma once

#include <deque>
#include <map>
#include <memory>

#include "firesteel/backends/xla/runtime/client.h"
#include "firesteel/backends/xla/runtime/compiler.h"
#include "firesteel/backends/xla/runtime/linearization.h"
#include "firesteel/backends/xla/runtime/recompiles.h"

namespace firesteel::detail::xla {

/// Why a graph ends.
enum class Cut : uint8_t {
  step,       ///< An iteration has ended, or the program has called `sync`.
  next_step,  ///< Another training step begins before that.
  read,
  size,
};

/// Runs traces on one device and its replicas, and keeps their programs. It is used under the graph
/// lock.
class Executor {
 public:
  explicit Executor(DeviceIndex device) : device_(device) {}

  /// Launches the trace, and returns its outputs without waiting for them.
  Lazies run(const Linearization& trace, Cut cut);

  /// Waits until at most `most` programs are running. Each failure is thrown once.
  void drain(size_t most);

 private:
  struct Pack {
    std::string bytes;
    Lazy buffer;
  };
  struct CachedProgram {
    LoadedProgram compiled;
    int64_t all_bytes = 0;    // With its arguments.
    int64_t fresh_bytes = 0;  // What a run allocates.
    double flops = 0;
    uint64_t last_run = 0;
    std::array<Pack, kPackDtypes.size()> packs{};  // Those of the last run, which often repeat.
  };
  struct RunningProgram {
    std::vector<pjrt::DeviceEvent> done;  // One for each device.
    // The arguments whose memory its outputs have taken. To destroy one would block until the
    // program has started, and the host could not record the next step meanwhile.
    std::vector<pjrt::Buffer> donated;
    int64_t all_bytes = 0;
  };

  CachedProgram& program_for(const Linearization& trace, Cut cut);
  void make_room(const CachedProgram& program, size_t devices) const;
  std::vector<PJRT_Buffer*> place_arguments(const Linearization& trace, CachedProgram& program,
                                            size_t devices, Lazies& copies) const;
  void wait_for_turn(const CachedProgram& program);
  int next_launch_id(const CachedProgram& program, int replicas) const;

  DeviceIndex device_;
  std::map<Fingerprint, CachedProgram> programs_;
  uint64_t runs_ = 0;
  std::deque<RunningProgram> running_;
  RecompileWatch watch_;
};

}  // namespace firesteel::detail::xla

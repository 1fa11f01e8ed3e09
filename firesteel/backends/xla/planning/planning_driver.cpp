#include "firesteel/backends/xla/planning/planning_driver.h"

#include <cstdio>
#include <cstdlib>

#include "firesteel/backends/xla/planning/plan_files.h"
#include "firesteel/backends/xla/planning/step_finder.h"
#include "firesteel/backends/xla/runtime/driver.h"

namespace firesteel::detail::xla {
namespace {

// The first steps make the optimizer's state, so they are other programs than the later ones.
constexpr int kSteadyStep = 3;

class PlanningDriver final : public Driver {
 public:
  explicit PlanningDriver(std::filesystem::path folder) : folder_(std::move(folder)) {}

  bool knows_devices() const override { return true; }
  bool holds_values() const override { return false; }

  std::vector<DeviceProperties> list_devices() const override {
    return read_planned_devices(folder_);
  }

  int count_all_devices() const override { return static_cast<int>(device_properties().size()); }

  // This one process stands for all hosts of the slice.
  Replicas find_replicas(DeviceIndex first, int count) const override {
    Replicas replicas;
    for (int i = 0; i < count; ++i) {
      replicas.device_ids.push_back(first + i);
      replicas.local.push_back(i);
    }
    return replicas;
  }

  std::optional<pjrt::MemoryStats> memory_stats(DeviceIndex /*index*/) const override {
    return std::nullopt;
  }

  DeviceBuffer::Handles upload(const LazyType& /*type*/, const void* /*data*/,
                               BufferPlacement /*placement*/) override {
    return {};
  }

  Lazies run(const Linearization& trace, const std::vector<StorageCell*>& cells, Cut cut) override {
    if (const std::optional<PlannedStep> step = finder_.add(trace, cells, cut)) hand_in(*step);
    Lazies outputs;
    outputs.reserve(trace.outputs.size());
    for (size_t i = 0; i < trace.outputs.size(); ++i) {
      outputs.push_back(
          adopt_buffer({}, trace.outputs[i]->type,
                       {cells[0]->device(), trace.replicas, trace.output_in_parts[i]}));
    }
    return outputs;
  }

  void note_read(const at::Tensor& tensor) override { finder_.note_read(tensor); }
  void note_write(const at::Tensor& tensor) override { finder_.note_write(tensor); }
  void note_weight(const at::Tensor& tensor) override { finder_.note_weight(tensor); }

 private:
  // Each step replaces the last, since a program may take fewer than three. The process ends at the
  // steady one, so that the program does not go on to write results that are all zeros.
  void hand_in(PlannedStep step) {
    step.number = ++steps_;
    write_planned_step(folder_, step);
    if (steps_ < kSteadyStep) return;
    std::fflush(nullptr);
    std::_Exit(0);
  }

  std::filesystem::path folder_;
  StepFinder finder_;
  int steps_ = 0;
};

}  // namespace

void install_planning_driver(const std::filesystem::path& folder) {
  install_driver(new PlanningDriver(folder));
}

}  // namespace firesteel::detail::xla

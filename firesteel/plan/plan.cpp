#include "firesteel/plan/plan.h"

#include <c10/util/ScopeExit.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <thread>

#include "firesteel/backends/xla/planning/plan_files.h"
#include "firesteel/backends/xla/target_compiler.h"
#include "firesteel/core/error.h"
#include "firesteel/core/planning.h"
#include "firesteel/io/process/child_process.h"
#include "firesteel/parallel/replica_sharing.h"

namespace firesteel {
namespace {

// The program runs alone, even if this process is a rank of a job.
detail::ChildProcess::End run_planned(const std::vector<std::string>& command,
                                      const std::string& folder, int64_t replicas) {
  const detail::ChildProcess child(
      command,
      {detail::concat(detail::kPlanFolderVariable, '=', folder),
       detail::concat(detail::kReplicasVariable, '=', replicas), "FIRESTEEL_DISTRIBUTED=off"},
      {.own_session = false, .output_to_stderr = true});
  return child.wait();
}

detail::PlannedStep find_step(const std::vector<std::string>& command,
                              const std::vector<DeviceProperties>& devices, int64_t replicas) {
  std::string folder = std::filesystem::temp_directory_path() / "firesteel-plan-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    detail::fail("plan", "cannot create ", folder, ": ", std::strerror(errno));
  const auto clean_up = c10::make_scope_exit([&] {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  });
  detail::write_planned_devices(folder, devices);
  const detail::ChildProcess::End end = run_planned(command, folder, replicas);
  if (auto step = detail::read_planned_step(folder)) {
    if (step->number > 1 || end.status == 0) return *std::move(step);
    detail::fail("plan", "expected '", command[0],
                 "' to take a second optimizer step, since the first", " has no state yet, but it ",
                 end.description, ". Each read from the device gave zero");
  }
  const bool is_gpu = devices.at(0).platform == "cuda";
  detail::fail(
      "plan", "expected '", command[0], "' to take an optimizer step on the device ",
      is_gpu ? "auto or xla" : "auto, xla or tpu", ", but it ", end.description, " before any",
      is_gpu ? ". A step on the device cuda is LibTorch's own, which no compiler can plan" : "");
}

Plan plan_for(const std::string& name, const DeviceProperties& device,
              const detail::PlannedStep& step) {
  const int64_t limit = device.memory_bytes.value_or(0);
  Plan plan{.fits = true,
            .limit_bytes = limit,
            .parameter_bytes = step.parameter_bytes,
            .optimizer_state_bytes = step.state_bytes,
            .flops = 0,
            .estimated_step_seconds = 0,
            .fallbacks = step.fallbacks,
            .host_reads = step.host_reads,
            .programs = std::ssize(step.programs)};
  (device.platform == "tpu" ? plan.tpu : plan.gpu) = name;
  for (const auto& program : step.programs) {
    const auto compiled = detail::xla::compile_for(name, program.stablehlo, program.parameter_count,
                                                   program.replicas);
    plan.compile_seconds += compiled.compile_seconds;
    plan.replicas = std::max<int64_t>(plan.replicas, program.replicas);
    plan.peak_bytes = std::max(plan.peak_bytes, compiled.bytes + program.other_live_bytes);
    plan.fits = plan.fits && compiled.fits && plan.peak_bytes <= limit;
    const auto add = [&](std::optional<double>& total, std::optional<double> each) {
      total = total && each ? std::optional(*total + *each * static_cast<double>(program.runs))
                            : std::nullopt;
    };
    add(plan.flops, compiled.flops);
    add(plan.estimated_step_seconds, compiled.seconds);
  }
  plan.temporary_bytes =
      std::max<int64_t>(plan.peak_bytes - step.parameter_bytes - step.state_bytes, 0);
  return plan;
}

}  // namespace

std::vector<Plan> plan(const std::vector<std::string>& slices,
                       const std::vector<std::string>& command, PlanOptions options) {
  if (slices.empty() || command.empty())
    detail::fail("plan", "expected at least one TPU slice or kind of GPU, and a program");
  std::vector<std::vector<DeviceProperties>> targets;
  targets.reserve(slices.size());
  for (const std::string& slice : slices) targets.push_back(detail::xla::planned_devices(slice));
  // By the platform, since each has lowerings of its own, and by the count of replicas.
  std::map<std::pair<std::string, int64_t>, detail::PlannedStep> steps;
  std::vector<std::future<Plan>> pending;
  pending.reserve(slices.size());
  for (size_t i = 0; i < slices.size(); ++i) {
    const DeviceProperties& device = targets[i].at(0);
    const std::pair key(device.platform, options.replicas ? std::ssize(targets[i]) : 1);
    if (!steps.contains(key)) steps[key] = find_step(command, targets[i], key.second);
    // A compiler uses one core, so the targets are compiled side by side.
    const size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
    if (i >= cores) pending[i - cores].wait();
    pending.push_back(
        std::async(std::launch::async, plan_for, slices[i], device, std::cref(steps[key])));
  }
  std::vector<Plan> plans;
  plans.reserve(slices.size());
  for (std::future<Plan>& one : pending) plans.push_back(one.get());
  return plans;
}

}  // namespace firesteel

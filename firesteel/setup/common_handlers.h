#pragma once

#include <filesystem>
#include <optional>

#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/schedulers/scheduler.h"
#include "firesteel/handlers/terminate_on_nan.h"
#include "firesteel/logging/progress/progress_bar.h"
#include "firesteel/metrics/running_average.h"

namespace firesteel {

struct CommonHandlersOptions {
  /// The folder to save in and resume from. If it is empty, nothing is saved.
  std::filesystem::path output_path;
  int64_t save_every_iters = 1000;
  /// What to save beside all that the trainer tracks.
  SavedObjects to_save;
  /// It follows the optimizer's steps.
  std::optional<ParamScheduler> lr_scheduler;
  /// The name in `state.metrics` of the loss's running average. If it is empty, there is none.
  std::string output_name = "loss";
  bool with_pbars = true;
  bool stop_on_nan = true;
};

/// Attaches what most runs want: TerminateOnNan, a scheduler, a RunningAverage of the loss, a
/// ProgressBar and `save_and_resume`.
template <std::derived_from<EngineBase> Engine>
void setup_common_training_handlers(Engine& trainer, const CommonHandlersOptions& options = {}) {
  if (options.save_every_iters < 1) {
    detail::fail("setup_common_training_handlers",
                 "expected a save_every_iters of at least 1, got ", options.save_every_iters);
  }
  if (!options.output_path.empty()) {
    save_and_resume(trainer, options.output_path,
                    {.on = events::iteration_completed.every(options.save_every_iters),
                     .objects = options.to_save});
  } else if (!options.to_save.empty()) {
    detail::fail("setup_common_training_handlers", "expected an output_path for to_save, got none");
  }
  if (options.stop_on_nan) TerminateOnNan().attach(trainer);
  if (options.lr_scheduler) options.lr_scheduler->attach(trainer);
  if (!options.output_name.empty()) RunningAverage().attach(trainer, options.output_name);
  if (options.with_pbars) ProgressBar().attach(trainer);
}

}  // namespace firesteel

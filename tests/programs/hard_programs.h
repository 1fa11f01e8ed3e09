#pragma once

// Small programs in which two features meet in a way that few draws reach.

#include "tests/programs/program.h"

namespace firesteel::testing {

inline std::vector<Program> hard_programs() {
  using enum Mishap::Kind;
  using enum Mishap::Moment;
  std::vector<Program> all;
  const auto add = [&](Mishap mishap) -> Program& {
    return all.emplace_back(Program{.seed = all.size() + 1,
                                    .tunes_cpu = true,
                                    .samples = 11,
                                    .batch_size = 4,
                                    .shuffles = true,
                                    .learners = {{.method = Method::momentum, .rate = 0.05}},
                                    .epochs = 3,
                                    .logs = Logs::folder,
                                    .logs_every = 1,
                                    .mishaps = {mishap}});
  };
  add({interrupt, epoch_started, 1});  // It is saved before its first iteration.
  {                                    // A sweep leaves neither its output nor an unfinished run.
    Program& p = add({terminate, iteration_completed, 3});
    p.finds_rate_first = true;
    p.epochs_per_rollout = 1;
  }
  add({pause, epoch_completed, 2}).epochs_per_rollout = 1;
  {  // Only `.objects` has the frozen layer.
    Program& p = add({terminate, iteration_completed, 8});
    p.form = Form::lambda;
    p.has_frozen_layer = true;
    p.thaws_in_epoch = 2;
  }
  {  // A recording finds the other optimizer's parameters, and again after the thaw that follows.
    Program& p = add({terminate, iteration_completed, 2});
    p.has_frozen_layer = true;
    p.thaws_in_epoch = 2;
    p.form = Form::lambda;
    p.captures = p.has_batch_norm = true;
    p.learners.push_back(p.learners[0]);
  }
  {  // The audit of the step sees a clipped gradient, and none of the passes that made it.
    Program& p = add({terminate, iteration_completed, 1});
    p.captures = p.has_frozen_layer = true;
    p.thaws_in_epoch = 2;
    p.learners = {{.method = Method::adam, .is_fused = true, .rate = 0.01, .max_value = 0.1}};
  }
  {  // Some batches have no label, and others have none on one rank.
    Program& p = add({crash, iteration_completed, 9});
    p.task = Task::padded;
    p.batch_size = 2;
    p.samples = 20;
    p.stops_on_nan = true;
  }
  {  // A rank with no label, or with no sample, takes part in the batch norm.
    Program& p = add({crash, iteration_completed, 9});
    p.task = Task::padded;
    p.samples = 23;
    p.has_batch_norm = p.checkpoints_activations = true;
    p.learners[0].accumulation = 2;
  }
  add({terminate, iteration_completed, 4}).learners = {
      {.method = Method::adagrad, .is_sharded = true, .rate = 0.01}};
  return all;
}

}  // namespace firesteel::testing

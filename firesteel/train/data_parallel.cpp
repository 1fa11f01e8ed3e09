#include "firesteel/train/data_parallel.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_set>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/digest.h"
#include "firesteel/data/random.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/seen_samples.h"

namespace firesteel::detail {
namespace {

constexpr const char* kDataParallel = "data parallelism";

Dict named_in(const ModelView& model, Dict (*select)(const ModuleRef&)) {
  if (model.module) return select(model.module);
  return model.script ? select(*model.script) : Dict();
}

int64_t count_elements(const torch::optim::Optimizer& optimizer) {
  int64_t elements = 0;
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) elements += parameter.numel();
  }
  return elements;
}

// Lets the evaluator's metrics tell whether all ranks were given the same samples.
void follow_samples(EngineBase& engine) {
  const auto seen = part_of<SeenSamples>(engine);
  const auto forget = [seen] { seen->digest = 0; };
  engine.on(events::epoch_started, forget, {kDataParallel, Order::first});
  track_state(
      engine, "seen samples",
      {.state_dict = [seen] { return Dict{{"digest", static_cast<int64_t>(seen->digest)}}; },
       .load_state_dict =
           [seen](const Dict& state) { seen->digest = state.get<int64_t>("digest"); }},
      {.identity = seen.get(),
       .is_in_use =
           [seen, &state = engine.state()] {
             return seen->digest != 0 && state.iteration_in_epoch != state.epoch_length;
           },
       .is_optional = true});
}

std::vector<at::Tensor> trained_tensors(const EngineBase& engine, const SharedTraining& step,
                                        bool with_buffers) {
  Dict named = named_in(step.model, with_buffers ? tensors_by_name : parameters_by_name);
  for (const at::Tensor& parameter : parameters_of(*step.optimizer)) {
    named[concat('#', named.size())] = parameter;
  }
  // A checkpoint has one copy of these too, and a lambda may use those that no optimizer has.
  for (const auto& entry : part_of<TrackedObjects>(engine)->parameters())
    named[concat('#', named.size())] = entry.second;
  return tensors_in(named);
}

// A step that attaches itself does so when the run has begun.
void train_with_hosts(EngineBase& engine, const SharedTraining& step) {
  const auto begin = [step](EngineBase& self) {
    if (!step.sharing().spans_hosts(step.device())) return;
    EngineAccess::loop(self).join_hosts();
    step.sharing().make_equal(trained_tensors(self, step, /*with_buffers=*/true),
                              "the trainer's broadcast");
  };
  engine.on(events::started, begin, {kDataParallel, Order::first});
  if (engine.is_running()) begin(engine);
}

// The model may have moved since `device` was found.
void evaluate_with_hosts(EngineBase& engine, const std::vector<ModelView>& models,
                         const std::shared_ptr<const Sharing>& sharing,
                         std::optional<c10::Device> device) {
  const auto begin = [=](EngineBase& self) {
    if (!has_peer_hosts()) return;
    std::vector<at::Tensor> tensors;
    for (const ModelView& model : models)
      std::ranges::copy(tensors_in(named_in(model, tensors_by_name)), std::back_inserter(tensors));
    if (!sharing->spans_hosts(tensors.empty() ? device : tensors[0].device())) return;
    EngineAccess::loop(self).join_hosts();
    sharing->make_equal(tensors, "the evaluator's broadcast");
  };
  engine.on(events::started, begin, {kDataParallel, Order::first});
}

}  // namespace

std::vector<at::Tensor> tensors_in(const Dict& named) {
  std::unordered_set<const void*> seen;
  std::vector<at::Tensor> tensors;
  for (const auto& [name, value] : named) {
    const auto& tensor = value.as<at::Tensor>();
    if (tensor.defined() && tensor.layout() == at::kStrided &&
        seen.insert(tensor.unsafeGetTensorImpl()).second) {
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

void share_training(EngineBase& engine, const SharedTraining& step) {
  if (!step.sharing().splits_data()) return train_with_hosts(engine, step);
  engine.share_with_ranks(WhenIdle::stand_in);
  const auto elements = std::make_shared<int64_t>();
  const auto begin = [step, elements](const EngineBase& self) {
    if (!step.sharing().needs_gradients()) return;  // The run is in a LocalScope.
    *elements = count_elements(*step.optimizer);
    // In a run that goes on, each rank has buffers of its own.
    step.sharing().make_equal(trained_tensors(self, step, self.state().iteration == 0),
                              "the trainer's broadcast");
    step.sharing().separate_seeds([](int rank) { return Random(draw_seed(), {rank}).bits(); });
  };
  // A handler may add a layer, or grow one, with the random numbers of its own rank.
  const auto follow_growth = [step, elements] {
    const int64_t now = count_elements(*step.optimizer);
    if (std::exchange(*elements, now) == now) return;
    step.sharing().make_equal(parameters_of(*step.optimizer),
                              "the trainer's broadcast of new weights");
  };
  const auto end = [step] {
    std::vector<at::Tensor> buffers = tensors_in(named_in(step.model, buffers_by_name));
    std::ranges::copy(step.more_buffers(), std::back_inserter(buffers));
    step.sharing().make_equal(buffers, "the trainer's last broadcast");
  };
  engine.on(events::started, begin, {kDataParallel, Order::first});
  engine.on(events::completed, end, {kDataParallel, Order::last});
  engine.on(events::iteration_started, follow_growth, {kDataParallel, Order::last});
  if (!engine.is_running() || !step.sharing().needs_gradients()) return;
  if (!engine.is_shared()) {
    fail("supervised_training_step",
         "the run began before the step knew its engine, so every rank would read all of",
         " the data; call step.attach(engine) before run");
  }
  begin(engine);
}

void share_evaluation(EngineBase& engine, const std::vector<ModelView>& models,
                      const std::shared_ptr<const Sharing>& sharing,
                      std::optional<c10::Device> device) {
  if (!sharing->splits_data()) return evaluate_with_hosts(engine, models, sharing, device);
  engine.share_with_ranks(WhenIdle::skip);
  for (const ModelView& model : models) {
    const auto begin = [model, sharing] {
      sharing->make_equal(tensors_in(named_in(model, tensors_by_name)),
                          "the evaluator's broadcast");
    };
    engine.on(events::started, begin, {kDataParallel, Order::first});
  }
  follow_samples(engine);
}

void note_samples(const EngineBase& engine, const Parts& batch) {
  const Loop& loop = EngineAccess::loop(engine);
  if (!loop.is_evaluator() || !loop.reads_own_data()) return;
  uint64_t& digest = part_of<SeenSamples>(engine)->digest;
  if (batch.is_opaque) {
    digest += digest_of(distributed::get_rank());  // What cannot be compared is the rank's own.
    return;
  }
  const ActivityScope by_design(ActivityScope::other);
  digest += digest_of_samples(batch.tensors) +
            digest_of(std::vector(batch.structure.begin(), batch.structure.end()));
}

at::Tensor loss_of_all_ranks(const Sharing& sharing, const at::Tensor& loss, const Count& count) {
  if (!sharing.needs_gradients()) return loss;
  const double number = count.tensor.defined() ? count.tensor.item<double>() : count.number;
  return sharing.reduce_loss(loss, number, count.is_sum);
}

}  // namespace firesteel::detail

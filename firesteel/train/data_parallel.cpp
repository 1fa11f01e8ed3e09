#include "firesteel/train/data_parallel.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_set>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/digest.h"
#include "firesteel/data/random.h"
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
  if (!step.sharing().splits_data()) return;
  engine.share_with_ranks(WhenIdle::stand_in);
  const auto elements = std::make_shared<int64_t>();
  const auto begin = [step, elements](const EngineBase& self) {
    if (!step.sharing().needs_gradients()) return;  // The run is in a LocalScope.
    // In a run that goes on, each rank has buffers of its own.
    Dict named =
        named_in(step.model, self.state().iteration == 0 ? tensors_by_name : parameters_by_name);
    for (const at::Tensor& parameter : parameters_of(*step.optimizer)) {
      named[concat('#', named.size())] = parameter;
    }
    // A checkpoint has one copy of these too, and a lambda may use those that no optimizer has.
    for (const auto& entry : part_of<TrackedObjects>(self)->parameters())
      named[concat('#', named.size())] = entry.second;
    *elements = count_elements(*step.optimizer);
    step.sharing().make_equal(tensors_in(named), "the trainer's broadcast");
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

void require_equal_hosts(EngineBase& engine, const SharedTraining& step) {
  constexpr const char* kHostCheck = "the comparison of the hosts";
  const auto has_passed = std::make_shared<bool>(false);
  const auto compare = [step, has_passed](EngineBase& /*engine*/) {
    const std::vector<at::Tensor> weights =
        step.model.is_callable() ? parameters_of(*step.optimizer) : step.model.tensors();
    if (!step.sharing().are_equal(weights, step.device().value())) {
      fail("create_supervised_trainer",
           "the hosts of this slice begin with different weights or seeds; call torch::manual_seed",
           " with the same seed on each before making the model, and resume all from one folder");
    }
    *has_passed = true;
  };
  // Deferred, so that it sees the weights that a later handler of `started` resumes.
  engine.on(events::started,
            [=](EngineBase& self) {
              if (!*has_passed && step.sharing().needs_comparison())
                self.defer(compare, kHostCheck);
            },
            {kHostCheck});
}

void share_evaluation(EngineBase& engine, const std::vector<ModelView>& models,
                      const std::shared_ptr<const Sharing>& sharing) {
  if (!sharing->splits_data()) return;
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

#include "firesteel/train/data_parallel.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>
#include <unordered_set>

#include "firesteel/checkpoint/modules/module_parts.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/digest.h"
#include "firesteel/data/random.h"
#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/seen_samples.h"

namespace firesteel::detail {
namespace {

constexpr const char* kDataParallel = "data parallelism";

Dict named_in(const ModelView& model, Dict (*select)(const ModuleRef&)) {
  if (model.module) return select(model.module);
  return model.script ? select(*model.script) : Dict();
}

// With one seed on all ranks, each would draw the same dropout masks. A rank that has a seed of its
// own, as after a resume, keeps it.
void separate_random_streams() {
  const auto own = static_cast<int64_t>(at::detail::getDefaultCPUGenerator().current_seed());
  const auto seeds =
      Value(all_gather_values(own, "the trainer's seeds")).as<std::vector<int64_t>>();
  const int rank = distributed::get_rank();
  if (std::ranges::find(seeds, own) - seeds.begin() < rank) {
    at::manual_seed(Random(draw_seed(), {rank}).bits());
  }
}

int64_t count_elements(const torch::optim::Optimizer& optimizer) {
  int64_t elements = 0;
  for (const auto& group : optimizer.param_groups()) {
    for (const at::Tensor& parameter : group.params()) elements += parameter.numel();
  }
  return elements;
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

void share_training(EngineBase& engine, const ModelView& model, const OptimizerRef& optimizer,
                    const std::function<std::vector<at::Tensor>()>& more_buffers) {
  if (distributed::get_world_size() == 1) return;
  engine.share_with_ranks(WhenIdle::stand_in);
  const auto elements = std::make_shared<int64_t>();
  const auto begin = [model, optimizer, elements](const EngineBase& self) {
    if (!has_peers()) return;
    // In a run that goes on, each rank has buffers of its own.
    Dict named =
        named_in(model, self.state().iteration == 0 ? tensors_by_name : parameters_by_name);
    for (const at::Tensor& parameter : parameters_of(*optimizer)) {
      named[concat('#', named.size())] = parameter;
    }
    // A checkpoint has one copy of these too, and a lambda may use those that no optimizer has.
    for (const auto& entry : part_of<TrackedObjects>(self)->parameters())
      named[concat('#', named.size())] = entry.second;
    *elements = count_elements(*optimizer);
    broadcast_tensors(tensors_in(named), "the trainer's broadcast");
    separate_random_streams();
  };
  // A handler may add a layer, or grow one, with the random numbers of its own rank.
  const auto follow_growth = [optimizer, elements] {
    const int64_t now = count_elements(*optimizer);
    if (std::exchange(*elements, now) != now && has_peers())
      broadcast_tensors(parameters_of(*optimizer), "the trainer's broadcast of new weights");
  };
  const auto end = [model, more_buffers] {
    std::vector<at::Tensor> buffers = tensors_in(named_in(model, buffers_by_name));
    std::ranges::copy(more_buffers(), std::back_inserter(buffers));
    broadcast_tensors(buffers, "the trainer's last broadcast");
  };
  engine.on(events::started, begin, {kDataParallel, Order::first});
  engine.on(events::completed, end, {kDataParallel, Order::last});
  engine.on(events::iteration_started, follow_growth, {kDataParallel, Order::last});
  if (!engine.is_running() || !has_peers()) return;
  if (!engine.is_shared()) {
    fail("supervised_training_step",
         "the run began before the step knew its engine, so every rank would read all of",
         " the data; call step.attach(engine) before run");
  }
  begin(engine);
}

void share_evaluation(EngineBase& engine, const ModelView& model) {
  if (distributed::get_world_size() == 1) return;
  engine.share_with_ranks(WhenIdle::skip);
  const auto begin = [model] {
    broadcast_tensors(tensors_in(named_in(model, tensors_by_name)), "the evaluator's broadcast");
  };
  engine.on(events::started, begin, {kDataParallel, Order::first});
}

void follow_samples(EngineBase& engine) {
  if (distributed::get_world_size() == 1) return;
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

at::Tensor loss_of_all_ranks(const at::Tensor& loss, const Count& count) {
  if (!has_peers()) return loss;
  double weight = count.tensor.defined() ? count.tensor.item<double>() : count.number;
  if (distributed::batch_weight() == 0) weight = 0;
  const at::Tensor sums = distributed::all_reduce(
      at::tensor({weight > 0 ? loss.item<double>() * weight : 0, weight}, at::kDouble));
  return (count.is_sum ? sums[0] : sums[0] / sums[1]).to(loss.options());
}

}  // namespace firesteel::detail

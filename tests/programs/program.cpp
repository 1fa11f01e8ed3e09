#include "tests/programs/program.h"

#include <algorithm>
#include <array>
#include <ostream>
#include <random>

namespace firesteel::testing {
namespace {

// The standard fixes the engine's numbers, and not those of its distributions.
class Dice {
 public:
  Dice(uint64_t seed, uint32_t attempt) : engine_(seed * 1024 + attempt) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  bool one_in(int64_t cases) { return between(1, cases) == 1; }
  /// From 1 to `last` in one of that many cases, and otherwise 0.
  int64_t perhaps(int64_t cases, int64_t last) { return one_in(cases) ? between(1, last) : 0; }
  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(between(0, static_cast<int64_t>(last)));
  }

 private:
  std::mt19937_64 engine_;
};

void draw_model(Program& p, Dice& dice, Target target) {
  p.form = dice.one_in(3) ? Form::module : dice.up_to(Form::step_by_hand);
  const bool by_hand = p.form == Form::step_by_hand;
  p.precision = dice.one_in(3) ? Precision::float32 : dice.up_to(Precision::bf16_weights);
  if (by_hand && p.precision == Precision::fp16_autocast) p.precision = Precision::float32;
  p.is_tied = dice.one_in(3);
  p.has_frozen_layer = dice.one_in(3);
  p.has_batch_norm = dice.one_in(2);
  // Other devices and ranks draw other random numbers.
  p.has_dropout = dice.one_in(3) && target == Target::cpu;
  p.checkpoints_activations = dice.one_in(5);
  p.captures = dice.one_in(5) && !by_hand;
  p.tunes_cpu = !dice.one_in(4);
}

void draw_data(Program& p, Dice& dice) {
  p.task = dice.up_to(Task::padded_and_weighted);
  // Only the library's step is bound to align a column, and to weigh ranks by their labels.
  if (p.form == Form::step_by_hand) p.task = p.has_classes() ? Task::classes : Task::regression;
  // The statistics of fewer samples magnify rounding.
  const int64_t least = p.has_batch_norm ? 3 : 1;
  p.batch_size = dice.between(least + 1, 6);
  p.samples = p.batch_size * dice.between(2, 4) + dice.between(least, p.batch_size);
  p.shuffles = !dice.one_in(3);
  p.drops_last = dice.one_in(4);
  p.loads_by_sample = dice.one_in(3);
  p.workers = p.loads_by_sample ? dice.perhaps(3, 2) : 0;
  p.epochs = dice.between(2, 4);
  if (dice.one_in(5)) {
    p.epochs_per_rollout = dice.between(1, 2);
    p.epochs = p.epochs_per_rollout * dice.between(2, 3);
  } else if (dice.one_in(5)) {
    p.max_iters = dice.between(p.batches(), p.epochs * p.batches());
  }
}

Learner draw_learner(const Program& p, Dice& dice, Target target) {
  const bool by_hand = p.form == Form::step_by_hand;
  Learner learner{.method = dice.up_to(Method::rmsprop), .is_fused = dice.one_in(2)};
  // Nothing stands between a step by hand and LibTorch's optimizers, whose Adagrad takes no new
  // group.
  learner.is_fused |= by_hand && (p.is_tied || p.precision == Precision::bf16_weights ||
                                  learner.method == Method::adagrad);
  if (learner.is_fused && learner.method == Method::rmsprop) learner.method = Method::adam;
  learner.is_sharded = dice.one_in(3) && target == Target::ranks;
  learner.rate = learner.method <= Method::momentum ? 0.05 : 0.01;
  if (p.task == Task::summed) learner.rate /= 16;
  learner.schedule = dice.up_to(Schedule::decayed_by_epoch);
  learner.accumulation = by_hand ? 1 : 1 + dice.perhaps(2, 2);
  learner.carries_tail = dice.one_in(3);
  learner.max_norm = dice.one_in(4) ? 0.5 : 0;
  learner.max_value = dice.one_in(6) ? 0.1 : 0;
  return learner;
}

void draw_handlers(Program& p, Dice& dice) {
  p.has_average = dice.one_in(3);
  p.has_running_loss = dice.one_in(3);
  p.evaluates = !dice.one_in(4);
  if (p.evaluates) {
    p.evaluates_every = dice.one_in(3) ? dice.between(2, 4) : 0;
    p.evaluates_training_data = dice.one_in(4);
    p.evaluates_average = p.has_average && dice.one_in(2);
    p.shares_metric = dice.one_in(3);
    p.has_plateau = dice.one_in(3);
    p.plateau_threshold = p.has_plateau && dice.one_in(2) ? 0.3 : 0;
    p.patience = dice.perhaps(3, 3);
    p.min_delta = p.patience > 0 && dice.one_in(2) ? 0.2 : 0;
    p.keeps_best = dice.one_in(3);
  }
  p.keeps_last = dice.one_in(4);
  p.stops_on_nan = dice.one_in(4);
  p.finds_rate_first = dice.one_in(8) && p.learners.size() == 1;
  p.trains_probe = dice.one_in(6);
  p.logs = dice.up_to(Logs::folder);
  p.has_tags = dice.one_in(2);
  p.logs_every = dice.between(1, 3);
  p.saves_every = dice.perhaps(2, 3);
}

void draw_changes(Program& p, Dice& dice) {
  const int64_t iterations = p.epochs * p.batches();
  p.thaws_in_epoch = p.has_frozen_layer ? dice.perhaps(2, p.epochs) : 0;
  p.sets_data_in_epoch = p.epochs_per_rollout == 0 ? dice.perhaps(6, p.epochs) : 0;
  p.halves_rates_after = dice.perhaps(5, iterations);
  p.ends_epoch_after = dice.perhaps(6, iterations);
  p.overflows_at = p.precision == Precision::fp16_autocast ? dice.perhaps(2, iterations) : 0;
  p.skips_bad_batch_at = dice.perhaps(8, iterations);
}

Mishap draw_mishap(const Program& p, Dice& dice, Target target) {
  using Kind = Mishap::Kind;
  using Moment = Mishap::Moment;
  Mishap mishap{.kind = dice.up_to(dice.one_in(2) ? Kind::crash : Kind::evaluator_error),
                .moment = dice.up_to(Moment::epoch_completed),
                .order = static_cast<int>(dice.between(0, 2))};
  // One rank's error ends the job, and an evaluation that is run again takes another pass.
  if ((mishap.kind == Kind::data_error && !p.loads_by_sample) ||
      (mishap.kind >= Kind::data_error && (p.evaluates_training_data || target == Target::ranks))) {
    mishap.kind = Kind::handler_error;
  }
  // An error inside a step breaks that step off.
  if (mishap.kind == Kind::handler_error && mishap.moment == Moment::optimizer_stepped)
    mishap.moment = Moment::iteration_completed;
  if (mishap.kind > Kind::handler_error) mishap.moment = Moment::iteration_started;
  const bool is_of_epoch =
      mishap.moment == Moment::epoch_started || mishap.moment == Moment::epoch_completed;
  mishap.count = dice.between(1, mishap.kind == Kind::data_error        ? p.epochs * p.samples
                                 : mishap.kind == Kind::evaluator_error ? 6
                                 : is_of_epoch                          ? p.epochs
                                                                        : p.epochs * p.batches());
  return mishap;
}

}  // namespace

// Accuracy jumps when two logits pass each other, as they do within the rounding of 16 bits.
bool Program::has_second_metric() const {
  return task == Task::regression || (task == Task::classes && precision <= Precision::float64);
}

double Program::rounding() const {
  constexpr std::array kByPrecision{1e-4, 1e-9, 3e-2, 4e-3, 3e-2};
  return kByPrecision.at(static_cast<size_t>(precision));
}

Program draw_program(uint64_t seed, uint32_t attempt, Target target) {
  Dice dice(seed, attempt);
  Program p{.seed = seed};
  draw_model(p, dice, target);
  draw_data(p, dice);
  p.learners.push_back(draw_learner(p, dice, target));
  if (dice.one_in(4) && p.form != Form::step_by_hand)
    p.learners.push_back(draw_learner(p, dice, target));
  draw_handlers(p, dice);
  draw_changes(p, dice);
  for (int64_t left = dice.between(1, 3); left > 0; --left)
    p.mishaps.push_back(draw_mishap(p, dice, target));
  return p;
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  const auto show = [&](const char* name, auto value) {
    if (value == decltype(value){}) return;
    const std::string_view path = name;
    out << ' ' << path.substr(path.find('.') + 1);
    if constexpr (!std::is_same_v<decltype(value), bool>) out << '=' << static_cast<double>(value);
  };
#define SHOW(field) show(#field, field)
  const Program& p = program;
  out << "FIRESTEEL_PROGRAM=" << p.seed << "\n  model:";
  SHOW(p.form), SHOW(p.precision), SHOW(p.is_tied), SHOW(p.has_frozen_layer);
  SHOW(p.has_batch_norm), SHOW(p.has_dropout), SHOW(p.checkpoints_activations);
  SHOW(p.captures), SHOW(p.tunes_cpu);
  out << "\n  data:";
  SHOW(p.task), SHOW(p.samples), SHOW(p.batch_size), SHOW(p.shuffles), SHOW(p.drops_last);
  SHOW(p.loads_by_sample), SHOW(p.workers), SHOW(p.epochs), SHOW(p.max_iters);
  SHOW(p.epochs_per_rollout);
  for (const Learner& l : p.learners) {
    out << "\n  learner:";
    SHOW(l.method), SHOW(l.is_fused), SHOW(l.is_sharded), SHOW(l.schedule), SHOW(l.accumulation);
    SHOW(l.carries_tail), SHOW(l.max_norm), SHOW(l.max_value);
  }
  out << "\n  handlers:";
  SHOW(p.evaluates), SHOW(p.evaluates_every), SHOW(p.evaluates_training_data);
  SHOW(p.evaluates_average), SHOW(p.shares_metric), SHOW(p.has_average), SHOW(p.has_running_loss);
  SHOW(p.has_plateau), SHOW(p.plateau_threshold), SHOW(p.patience), SHOW(p.min_delta);
  SHOW(p.keeps_best), SHOW(p.keeps_last), SHOW(p.finds_rate_first), SHOW(p.trains_probe);
  SHOW(p.logs), SHOW(p.has_tags), SHOW(p.logs_every), SHOW(p.saves_every), SHOW(p.stops_on_nan);
  out << "\n  changes:";
  SHOW(p.thaws_in_epoch), SHOW(p.sets_data_in_epoch), SHOW(p.halves_rates_after);
  SHOW(p.ends_epoch_after), SHOW(p.overflows_at), SHOW(p.skips_bad_batch_at);
#undef SHOW
  constexpr std::array kKinds{"terminate",     "interrupt",   "crash",      "pause",
                              "handler_error", "batch_error", "data_error", "evaluator_error"};
  constexpr std::array kMoments{"epoch_started",     "get_batch_completed", "iteration_started",
                                "optimizer_stepped", "iteration_completed", "epoch_completed"};
  for (const Mishap& mishap : p.mishaps) {
    out << "\n  " << kKinds.at(static_cast<size_t>(mishap.kind)) << " at "
        << kMoments.at(static_cast<size_t>(mishap.moment)) << ' ' << mishap.count << ", order "
        << mishap.order;
  }
  return out;
}

}  // namespace firesteel::testing

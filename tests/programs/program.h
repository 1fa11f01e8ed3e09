#pragma once

// A whole training program, as data. A number that names an iteration or an epoch is 0 for "never".

#include <cstdint>
#include <iosfwd>
#include <vector>

namespace firesteel::testing {

/// Where a program must be able to run.
enum class Target : uint8_t { cpu, ranks, accelerator };

enum class Form : uint8_t { module, lambda, step_by_hand };
enum class Precision : uint8_t { float32, float64, bf16_autocast, fp16_autocast, bf16_weights };
enum class Task : uint8_t { regression, column, summed, classes, padded, padded_and_weighted };
enum class Method : uint8_t { sgd, momentum, adam, adamw, adagrad, rmsprop };
enum class Schedule : uint8_t { constant, warmup_cosine, halved_in_steps, decayed_by_epoch };
enum class Logs : uint8_t { none, csv, csv_and_json_lines, folder };

/// An optimizer, and the training step around it.
struct Learner {
  Method method{};
  bool is_fused = false;
  bool is_sharded = false;
  double rate = 0;
  Schedule schedule{};
  int64_t accumulation = 1;
  bool carries_tail = false;
  double max_norm = 0;   ///< 0 for no clipping.
  double max_value = 0;  ///< Likewise.
};

/// Something that befalls a run, and must change nothing in its outcome.
struct Mishap {
  enum class Kind : uint8_t {
    terminate,       ///< The process ends, and another resumes.
    interrupt,       ///< Likewise.
    crash,           ///< Likewise, from the last checkpoint.
    pause,           ///< `run` returns, and is called again.
    handler_error,   ///< `run` throws, and is called again.
    batch_error,     ///< Likewise, from `prepare_batch`.
    data_error,      ///< Likewise, from the data set.
    evaluator_error  ///< The evaluator throws, and is run again.
  };
  enum class Moment : uint8_t {
    epoch_started,
    get_batch_completed,
    iteration_started,
    optimizer_stepped,
    iteration_completed,
    epoch_completed
  };

  Kind kind{};
  Moment moment{};
  int64_t count = 0;  ///< Of the moment's event, or of the samples loaded.
  int order = 0;      ///< An `fs::Order`.
};

struct Program {
  uint64_t seed = 0;

  Form form{};
  Precision precision{};
  bool is_tied = false;
  bool has_frozen_layer = false;
  bool has_batch_norm = false;
  bool has_dropout = false;
  bool checkpoints_activations = false;
  bool captures = false;
  bool tunes_cpu = false;

  Task task{};
  int64_t samples = 0;
  int64_t batch_size = 0;
  bool shuffles = false;
  bool drops_last = false;
  bool loads_by_sample = false;
  int64_t workers = 0;

  /// If there are two, the second trains the head.
  std::vector<Learner> learners;

  int64_t epochs = 0;
  int64_t max_iters = 0;
  /// Above 0, each `run` takes this many more epochs, on new data.
  int64_t epochs_per_rollout = 0;

  bool evaluates = false;
  int64_t evaluates_every = 0;  ///< In iterations. Otherwise, after each epoch.
  bool evaluates_training_data = false;
  bool evaluates_average = false;
  bool shares_metric = false;
  bool has_average = false;
  bool has_running_loss = false;
  bool has_plateau = false;
  double plateau_threshold = 0;
  int64_t patience = 0;  ///< 0 for no early stopping.
  double min_delta = 0;
  bool keeps_best = false;
  bool keeps_last = false;
  bool stops_on_nan = false;
  bool finds_rate_first = false;
  bool trains_probe = false;  ///< After each epoch, in an inner engine.

  Logs logs{};
  bool has_tags = false;
  int64_t logs_every = 0;
  int64_t saves_every = 0;  ///< In iterations. Otherwise, after each epoch.

  int64_t thaws_in_epoch = 0;
  int64_t sets_data_in_epoch = 0;
  int64_t halves_rates_after = 0;
  int64_t ends_epoch_after = 0;
  int64_t overflows_at = 0;
  int64_t skips_bad_batch_at = 0;

  std::vector<Mishap> mishaps;

  int64_t batches() const { return (samples + (drops_last ? 0 : batch_size - 1)) / batch_size; }
  bool has_classes() const { return task >= Task::classes; }
  bool has_padding() const { return task >= Task::padded; }
  bool has_second_metric() const;
  /// How far two right computations of a weight or a metric may differ.
  double rounding() const;
};

/// The same arguments give the same program on every machine. Each `attempt` gives another.
Program draw_program(uint64_t seed, uint32_t attempt, Target target);

/// The fields that are not 0.
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace firesteel::testing

#pragma once

// What all loaders share: which samples make each batch, and the state that resumes that order. A
// pass is one reading of the data from beginning to end.

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/data/sampler.h"

namespace firesteel {

/// When a loader, under a launcher, gives only this rank's share of each batch.
enum class Sharding : uint8_t {
  automatic,  ///< In an engine that is shared with the other ranks, as the supervised ones are.
  always,     ///< Wherever it is read. This is what `auto_dataloader` sets.
  never,      ///< For data of which each rank has loaded only its own part.
};

}  // namespace firesteel

namespace firesteel::detail {

/// The batches of one pass.
struct FIRESTEEL_API DataPass {
  std::function<int64_t(int64_t place)> index_at;
  int64_t samples;
  int64_t batch_size;
  int64_t batches;
  uint64_t seed;
  int64_t number;
  /// Each batch is split into `shares`, of which this is one.
  int shares = 1;
  int share = 0;

  /// The indices of this rank's samples in that batch. If the batch is too short for this rank to
  /// get any, returns all of it, and the step then runs with a weight of 0.
  std::vector<int64_t> indices(int64_t batch) const;
  /// Sets `distributed::batch_weight`, as the batch is handed out.
  void announce(int64_t batch) const;
  /// The generator of the `slot`th sample of a batch.
  Random random(int64_t batch, int64_t slot) const;
};

class FIRESTEEL_API Passes {
 public:
  /// `options` are those of the loader called `owner`.
  template <class Options>
  Passes(std::string owner, int64_t length, const Options& options)
      : owner_(std::move(owner)),
        length_(length),
        batch_size_(options.batch_size),
        drop_last_(options.drop_last),
        sharding_(options.sharding),
        seed_(options.seed.value_or(0)),
        has_given_seed_(options.seed.has_value()) {
    choose_sampler(options.shuffle, options.sampler);
    if (!options.seed) seed_ = draw_seed();
  }

  int64_t length() const { return length_; }
  int64_t batches() const;
  int64_t batch_size() const { return batch_size_; }
  void set_batch_size(int64_t batch_size);
  Sharding sharding() const { return sharding_; }
  void set_sharding(Sharding sharding) { sharding_ = sharding; }
  void share_next() { share_next_ = true; }

  std::shared_ptr<const DataPass> next();
  /// The pass that began last, which must have at least `batch` batches.
  std::shared_ptr<const DataPass> current(int64_t batch);

  Dict state_dict() const;
  void load_state_dict(const Dict& state);
  /// Continues another loader's order: takes the seed and the number of the pass from its `state`.
  /// Does nothing if the user gave this loader a different seed.
  void follow(const Dict& state);

 private:
  void choose_sampler(bool shuffle, const std::optional<Sampler>& sampler);
  bool is_shared() const;
  void agree_on_order();
  std::function<int64_t(int64_t)> draw_order() const;
  int64_t samples() const { return sampler_.count.value_or(length_); }
  int64_t batches(int64_t batch_size) const;

  std::string owner_;
  int64_t length_;
  int64_t batch_size_;
  bool drop_last_;
  Sharding sharding_;
  bool share_next_ = false;
  uint64_t seed_;
  bool has_given_seed_;
  bool is_lazy_ = true;  // Off for a run from format 1, which keeps the order that it had.
  Sampler sampler_;
  int64_t given_batch_size_ = batch_size_;
  int64_t pass_batch_size_ = batch_size_;
  int64_t begun_ = 0;
};

/// Reads a pass. A batch is loaded when it is first looked at, and kept until the next increment.
template <class Batch>
class PassIterator {
 public:
  using value_type = Batch;
  using difference_type = std::ptrdiff_t;
  using iterator_concept = std::input_iterator_tag;
  using Load = std::function<Batch(int64_t batch)>;

  PassIterator(Load load, int64_t first, int64_t end)
      : load_(std::move(load)), index_(first), end_(end) {}

  Batch& operator*() const {
    if (!batch_) batch_.emplace(load_(index_));
    return *batch_;
  }
  Batch* operator->() const { return &**this; }
  PassIterator& operator++() {
    batch_.reset();
    ++index_;
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return index_ >= end_; }

 private:
  Load load_;
  int64_t index_;
  int64_t end_;
  mutable std::optional<Batch> batch_;
};

/// The part of a loader's interface that does not depend on its batches.
class LoaderBase {
 public:
  /// The batches of a pass.
  int64_t size() const { return passes_.batches(); }
  std::default_sentinel_t end() const { return {}; }
  int64_t batch_size() const { return passes_.batch_size(); }
  /// Takes effect when the next pass begins.
  void set_batch_size(int64_t batch_size) { passes_.set_batch_size(batch_size); }
  void set_sharding(Sharding sharding) { passes_.set_sharding(sharding); }

  /// These three are called by engines, and not by programs.
  bool is_always_shared() const { return passes_.sharding() == Sharding::always; }
  void share_next_pass() { passes_.share_next(); }
  void follow(const Value& state) {
    if (state.kind() == Value::Kind::dict && state.as<Dict>().contains("passes"))
      passes_.follow(state.as<Dict>());
  }

  /// The seed and the number of the pass. The place in the pass is the engine's to save.
  Dict state_dict() const { return passes_.state_dict(); }
  void load_state_dict(const Dict& state) { passes_.load_state_dict(state); }

 protected:
  explicit LoaderBase(Passes passes) : passes_(std::move(passes)) {}

  Passes passes_;
};

}  // namespace firesteel::detail

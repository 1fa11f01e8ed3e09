#pragma once

// An engine's place in its data. The place outlives the data: it can be saved, and found again in
// the data of a later run.

#include <memory>
#include <optional>

#include "firesteel/engine/source.h"
#include "firesteel/engine/tracker.h"

namespace firesteel::detail {

class Cursor {
 public:
  explicit Cursor(const Tracker& tracker) : tracker_(tracker) {}

  bool has_data() const { return source_ != nullptr && !released_; }
  std::optional<int64_t> size() const { return size_; }
  int64_t position() const { return position_; }

  /// Reads `source` from its beginning.
  void replace(std::unique_ptr<Source> source);
  /// Reads `source` from the current place.
  void continue_in(std::unique_ptr<Source> source);
  /// Reads `source` from its beginning, for `more_epochs`. A loader continues the pass numbers of
  /// the earlier data, so that it does not repeat their shuffles.
  void follow_with(std::unique_ptr<Source> source);
  /// As `replace`, for `Engine::set_data`. With `mid_run`, checkpoints record that the data was
  /// changed, and a run that resumes from one throws unless it calls `set_data` again.
  void set_data(std::unique_ptr<Source> source, bool mid_run);
  /// Whether `continue_in` would find its place in `source`.
  bool fits(Source& source) const;
  std::unique_ptr<Source> take();
  /// The run is over, so borrowed data must not be touched again.
  void release();

  const Source* source() const { return has_data() ? source_.get() : nullptr; }
  /// The state that a loader's next shuffles come from, or null for other data.
  Value order() const { return has_data() && source_->is_loader() ? source_->save() : Value(); }
  /// Makes the data go on in the `order` of another cursor's.
  void follow(const Value& order) {
    if (has_data()) source_->follow(order);
  }
  /// Whether passes give only this rank's share.
  void set_shared(bool shared) { shared_ = shared; }

  /// Fetches the next batch into the engine's state, or returns false at the end of the pass. If it
  /// throws, the next call tries the same batch.
  bool next();
  /// Makes the next fetch go on after the batch that has just failed.
  void pass_over_failed();
  /// How often in a row the fetch has failed.
  int failures() const { return failures_; }
  /// For a rank whose data has run out while other ranks go on: makes sure that the state holds an
  /// earlier batch to use as a stand-in. Returns false if there is none.
  bool keep_last_batch();
  void restart_pass();
  /// Whether the place is the same on any number of ranks, since a loader splits each batch.
  bool splits_batches() const;
  bool is_inside_pass() const { return position_ > 0 && !dry_ && position_ != size_; }

  /// With `unread`, the last batch counts as not yet fetched.
  Dict state_dict(bool unread) const;
  void load_state_dict(const Dict& state);

 private:
  enum class NextMove : uint8_t { begin, seek, read };

  void adopt(std::unique_ptr<Source> source);
  static void hand_down(Source& source, const Value& state);
  void seek(int64_t calls);
  void find_place_in_function();

  const Tracker& tracker_;

  std::unique_ptr<Source> source_;
  bool released_ = false;
  bool shared_ = false;
  bool has_batch_ = false;  // Some fetch has stored one.
  NextMove mode_ = NextMove::begin;
  std::optional<int64_t> size_;
  std::optional<int64_t> batch_size_;
  Value pass_random_;  // The CPU generator's state when the pass began.
  Value pass_state_;   // A loader's state then. Another engine may have begun passes of it since.
  bool dry_ = false;   // The pass has ended.
  int64_t position_ = 0;  // Batches taken in this pass.
  int64_t calls_ = 0;     // Fetches in all passes.
  bool restored_ = false;
  bool replaced_ = false;          // `set_data` has changed the data since `run` was given it.
  bool awaits_data_ = false;       // That was in the saved run, and has not happened again.
  bool is_handed_down_ = false;    // `saved_` is from a checkpoint, and no data has loaded it.
  bool takes_any_length_ = false;  // Another number of ranks saved the place, between two passes.
  int failures_ = 0;
  Value saved_;  // The data's own state, while there is no data to hold it.
};

}  // namespace firesteel::detail

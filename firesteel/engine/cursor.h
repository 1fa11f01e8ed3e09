#pragma once

// An engine's place in its data. The place outlives the data: it can be saved, and found again in
// the data of a later run.

#include <memory>
#include <optional>

#include "firesteel/engine/source.h"

namespace firesteel::detail {

class Cursor {
 public:
  bool has_data() const { return source_ != nullptr && !released_; }
  std::optional<int64_t> size() const { return size_; }
  int64_t position() const { return position_; }

  /// Reads `source` from its beginning.
  void replace(std::unique_ptr<Source> source);
  /// Reads `source` from the current place.
  void continue_in(std::unique_ptr<Source> source);
  /// The run is over, so borrowed data must not be touched again.
  void release();

  const Source* source() const { return has_data() ? source_.get() : nullptr; }
  /// Whether passes give only this rank's share.
  void set_shared(bool shared) { shared_ = shared; }

  bool next();
  /// After `next` has found no batch: makes sure that an earlier one is there. False if none is.
  bool keep_last_batch();
  void restart_pass();

  /// With `unread`, the last batch counts as not yet fetched.
  Dict state_dict(bool unread) const;
  void load_state_dict(const Dict& state);

 private:
  enum class Mode : uint8_t { begin, seek, read };

  void adopt(std::unique_ptr<Source> source);
  void seek_as_saved();

  std::unique_ptr<Source> source_;
  bool released_ = false;
  bool shared_ = false;
  bool has_batch_ = false;  // Some fetch has stored one.
  Mode mode_ = Mode::begin;
  std::optional<int64_t> size_;
  std::optional<int64_t> batch_size_;
  Value pass_random_;     // The CPU generator's state when the pass began.
  bool dry_ = false;      // The pass has ended.
  int64_t position_ = 0;  // Batches taken in this pass.
  int64_t calls_ = 0;     // Fetches in all passes.
  bool restored_ = false;
  Value saved_;  // The data's own state, while there is no data to hold it.
};

}  // namespace firesteel::detail

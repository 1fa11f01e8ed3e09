#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "firesteel/backends/xla/runtime/cell.h"

namespace firesteel::detail::xla {

/// The key of one random operator: two uint32 inputs of the program.
struct RandomKey {
  explicit RandomKey(uint64_t bits);

  Lazy low;
  Lazy high;
};

/// Takes the next key from a CPU generator, the default one if none is given.
RandomKey draw_key(const std::optional<at::Generator>& generator);

/// While it lives, notes all that this thread's operators take from outside and leave behind. They
/// still run as always. It needs the graph lock throughout.
class Recorder {
 public:
  using WeakOwner = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  /// A storage from before the recording, whose contents are an argument.
  struct RecordedSource {
    at::Tensor tensor;         ///< Any view of it.
    StorageContents argument;  ///< What it held, behind a node of its own.
    WeakOwner owner;  ///< The tensor through which it was reached, or the base of that view.
    bool is_written = false;
  };
  struct Draw {
    std::optional<at::Generator> generator;
    uint64_t bits;
    RandomKey key;
  };

  Recorder();
  ~Recorder() { stop(); }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  static Recorder* current() { return current_; }
  static void stop() { current_ = nullptr; }

  /// What the tensor's storage holds, in terms of the arguments.
  const StorageContents& contents_of(const at::Tensor& tensor);
  RandomKey key_for(const std::optional<at::Generator>& generator, uint64_t bits);

  void note_new(const StorageCell& cell) { new_cells_.insert(&cell); }
  void note_write(const at::Tensor& tensor);
  void note_read(const at::Tensor& tensor);
  void note_check(const Lazy& bad, const char* source, const char* wanted);
  /// Keeps the first reason.
  void give_up(std::string reason);

  std::deque<RecordedSource> sources;
  /// Storages made during the recording. Those that outlive it are results.
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> made;
  std::vector<Draw> draws;
  Lazy fault;  ///< Undefined if nothing was checked.
  std::string obstacle;

 private:
  static inline thread_local Recorder* current_ = nullptr;

  std::unordered_set<const StorageCell*> new_cells_;
  std::unordered_map<const StorageCell*, RecordedSource*> source_of_;
  std::unordered_set<const c10::StorageImpl*> is_in_made_;
};

}  // namespace firesteel::detail::xla

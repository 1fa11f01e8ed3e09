#pragma once

#include <mutex>

#include "firesteel/backends/xla/lazy/view.h"
#include "firesteel/backends/xla/runtime/executor.h"

/// What storages hold, and the pending graph that they make up.
namespace firesteel::detail::xla {

/// Guards all cells and all that is recorded. While it is free, only cells and reads hold Lazies,
/// so the thread that ends a graph can tell which buffers it may donate.
std::recursive_mutex& graph_mutex();
using GraphLock = std::unique_lock<std::recursive_mutex>;

/// The contents of one storage. All calls but the destructor need the graph lock.
class StorageCell {
 public:
  explicit StorageCell(DeviceIndex device) : device_(device) {}
  ~StorageCell();
  StorageCell(const StorageCell&) = delete;
  StorageCell& operator=(const StorageCell&) = delete;

  DeviceIndex device() const { return device_; }
  const StorageContents& contents() const { return contents_; }
  void set(StorageContents contents);

  /// The serial of the buffer that was here before the pending value, or 0.
  uint64_t replaced() const { return replaced_; }

  /// The number of the last `set` among those of all cells, or 0.
  uint64_t last_write() const { return last_write_; }

  /// Whether the pending graph computes the contents.
  bool is_pending() const { return is_listed_; }

  /// Whether the contents belong to a graph that could not be launched.
  bool has_failed() const;

  /// Ends the graph if the contents are still to be computed.
  void compute();

  /// If other hosts have parts of the contents, makes the pending graph fetch them.
  void gather_from_hosts();

 private:
  friend class PendingGraph;

  DeviceIndex device_;
  StorageContents contents_;
  uint64_t replaced_ = 0;
  uint64_t last_write_ = 0;
  StorageCell* older_ = nullptr;
  StorageCell* newer_ = nullptr;
  bool is_listed_ = false;
  bool is_on_other_hosts_ = false;
};

/// Whether a graph of so many nodes, in chains so long, is more than one program should be.
bool is_too_large(int64_t nodes, uint32_t depth);

/// The cells of one device whose values are still to be computed, in the order last written.
class PendingGraph {
 public:
  static PendingGraph& of(DeviceIndex device);

  /// Launches all that is pending. If that throws, the cells keep their graphs but are no longer
  /// pending: each is tried again when it is used, and other work is not held up.
  void end(Cut cut);

  /// Makes the graph fetch all that other hosts have parts of.
  void gather_from_hosts();

  /// Ends the graph if it has grown too large. Call it between operators.
  void bound();

  /// Ends the graph if it holds an earlier training step.
  void begin_training_step();

  /// Call it for each operator of a backward pass, with autograd's number for that pass.
  void note_backward_pass(int pass) {
    if (std::exchange(last_backward_pass_, pass) != pass) ++backward_passes_;
  }
  /// How many have begun in this graph.
  int backward_passes() const { return backward_passes_; }

  /// Counts memory that the graph may hold on to until it ends.
  void count_upload(int64_t bytes) { uploaded_bytes_ += bytes; }

  Executor& executor() { return executor_; }

 private:
  friend class StorageCell;

  explicit PendingGraph(DeviceIndex device) : device_(device), executor_(device) {}

  void add(StorageCell& cell);
  void remove(StorageCell& cell);

  DeviceIndex device_;
  Executor executor_;
  StorageCell* oldest_ = nullptr;
  StorageCell* newest_ = nullptr;
  std::vector<StorageCell*> on_other_hosts_;
  size_t last_cell_count_ = 0;  // Of the graph before, which the next is likely to repeat.
  int64_t nodes_ = 0;
  uint32_t depth_ = 0;
  int64_t uploaded_bytes_ = 0;
  bool has_training_step_ = false;
  int backward_passes_ = 0;
  int last_backward_pass_ = -1;
};

}  // namespace firesteel::detail::xla

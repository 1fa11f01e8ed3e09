#include "firesteel/backends/xla/runtime/cell.h"

#include <ATen/ops/full.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/driver.h"
#include "firesteel/backends/xla/runtime/faults.h"
#include "firesteel/backends/xla/runtime/uploads.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/io/process/forks.h"

namespace firesteel::detail::xla {
namespace {

constexpr int64_t kDefaultMostNodes = 100'000;
// The compiler's passes recurse along chains, and slow down on long ones.
constexpr int64_t kNodesForEachLevel = 20;
constexpr int64_t kMostUploadedBytes = int64_t{1} << 30;
constexpr int64_t kMostBytesFilledOnHost = 1 << 20;

std::array<PendingGraph*, kMostDevices> pending_graphs{};

void end_all_graphs() {
  const GraphLock lock(graph_mutex());
  for (PendingGraph* const graph : pending_graphs) {
    if (graph != nullptr) graph->end(Cut::step);
  }
}

void begin_step_in_all_graphs() {
  const GraphLock lock(graph_mutex());
  for (PendingGraph* const graph : pending_graphs) {
    if (graph != nullptr) graph->begin_training_step();
  }
}

void throw_all_faults() {
  const GraphLock lock(graph_mutex());
  throw_faults_of_this_thread();
}

constexpr StepHooks kStepHooks{end_all_graphs, begin_step_in_all_graphs, throw_all_faults};

// The plugin's threads must be idle before its static objects are destroyed.
void finish_before_exit() {
  const GraphLock lock(graph_mutex(), std::try_to_lock);
  if (!lock) return;
  for (PendingGraph* const graph : pending_graphs) {
    try {
      if (graph == nullptr) continue;
      graph->executor().drain(0);
      finish_uploads();
    } catch (const Error& error) {
      warn(error.what());
    }
  }
}

bool is_one_number(const LazyNode& node) {
  return (node.kind == LazyNode::LazyKind::constant || node.kind == LazyNode::LazyKind::scalar) &&
         bytes_of(node.type) <= kMostBytesFilledOnHost && node.type.dtype != c10::kUInt64;
}

Lazy fill_on_host(const LazyNode& node, DeviceIndex device) {
  const int64_t word = node.words[0];
  const Scalar number =
      holds_integer(node.type.dtype) ? Scalar(word) : Scalar(std::bit_cast<double>(word));
  const at::Tensor host = at::full(node.type.shape, number, at::dtype(node.type.dtype));
  return upload(node.type, host.const_data_ptr(), {device});
}

}  // namespace

std::recursive_mutex& graph_mutex() {
  static auto* const mutex = new std::recursive_mutex;
  return *mutex;
}

StorageCell::~StorageCell() {
  const GraphLock lock(graph_mutex());
  if (is_listed_) PendingGraph::of(device_).remove(*this);
  if (is_on_other_hosts_) std::erase(PendingGraph::of(device_).on_other_hosts_, this);
  contents_ = {};
}

void StorageCell::set(StorageContents contents) {
  PendingGraph& graph = PendingGraph::of(device_);
  if (is_listed_) graph.remove(*this);
  if (contents_.value.defined() && is_buffer(contents_.value)) {
    replaced_ = serial_of(*contents_.value.node());
  }
  static uint64_t writes = 0;
  last_write_ = ++writes;
  contents_ = std::move(contents);
  if (std::exchange(is_on_other_hosts_, false)) std::erase(graph.on_other_hosts_, this);
  if (!contents_.value.defined()) return;
  if (!is_buffer(contents_.value)) return graph.add(*this);
  is_on_other_hosts_ = spans_hosts(device_, contents_.value.node()->split);
  if (is_on_other_hosts_) graph.on_other_hosts_.push_back(this);
}

void StorageCell::gather_from_hosts() {
  if (!is_on_other_hosts_) return;
  set({split_rows(contents_.value, contents_.value.node()->split), contents_.order});
}

bool StorageCell::has_failed() const {
  return !is_listed_ && contents_.value.defined() && !is_buffer(contents_.value);
}

void StorageCell::compute() {
  if (!contents_.value.defined() || is_buffer(contents_.value)) return;
  PendingGraph& graph = PendingGraph::of(device_);
  if (!is_listed_) graph.add(*this);
  graph.end(Cut::read);
}

PendingGraph& PendingGraph::of(DeviceIndex device) {
  PendingGraph*& graph = pending_graphs.at(device);
  if (graph == nullptr) {
    static std::once_flag once;
    std::call_once(once, [] {
      step_hooks = &kStepHooks;
      // A forked child has none of the threads that would finish the programs.
      static const HomeProcess starter;
      std::atexit([] {
        if (starter.is_here()) finish_before_exit();
      });
    });
    graph = new PendingGraph(device);
  }
  return *graph;
}

void PendingGraph::add(StorageCell& cell) {
  cell.is_listed_ = true;
  cell.older_ = std::exchange(newest_, &cell);
  cell.newer_ = nullptr;
  (cell.older_ != nullptr ? cell.older_->newer_ : oldest_) = &cell;
  depth_ = std::max(depth_, cell.contents_.value.node()->depth);
}

void PendingGraph::remove(StorageCell& cell) {
  cell.is_listed_ = false;
  (cell.older_ != nullptr ? cell.older_->newer_ : oldest_) = cell.newer_;
  (cell.newer_ != nullptr ? cell.newer_->older_ : newest_) = cell.older_;
}

void PendingGraph::gather_from_hosts() {
  while (!on_other_hosts_.empty()) on_other_hosts_.front()->gather_from_hosts();
}

void PendingGraph::begin_training_step() {
  if (has_training_step_) end(Cut::next_step);
  has_training_step_ = true;
}

void PendingGraph::end(Cut cut) {
  nodes_ = depth_ = uploaded_bytes_ = backward_passes_ = 0;
  if (cut == Cut::step) has_training_step_ = false;
  if (oldest_ == nullptr) return;
  std::vector<StorageCell*> cells;
  cells.reserve(std::exchange(last_cell_count_, 0));
  StepList<Linearization::Root> roots;
  while (StorageCell* const cell = oldest_) {
    remove(*cell);
    cells.push_back(cell);
    ++last_cell_count_;
    roots.push_back({cell->contents_.value.node(), cell->replaced_});
  }
  if (std::ranges::all_of(roots, [](const auto& root) { return is_one_number(*root.node); })) {
    for (StorageCell* const cell : cells) {
      cell->contents_.value = fill_on_host(*cell->contents_.value.node(), device_);
    }
  } else {
    const Linearization trace(roots, device_);
    const Lazies outputs = driver().run(trace, cells, cut);
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i]->contents_.value = outputs[trace.output_of_root[i]];
    }
  }
  xla_thread().new_nodes = 0;
}

bool is_too_large(int64_t nodes, uint32_t depth) {
  static const int64_t most_nodes =
      pjrt::positive_environment_variable("FIRESTEEL_XLA_MAX_GRAPH").value_or(kDefaultMostNodes);
  return nodes > most_nodes || depth > most_nodes / kNodesForEachLevel;
}

void PendingGraph::bound() {
  if (xla_thread().draft != nullptr) return;
  nodes_ += std::exchange(xla_thread().new_nodes, 0);
  if (is_too_large(nodes_, depth_) || uploaded_bytes_ > kMostUploadedBytes) end(Cut::size);
}

}  // namespace firesteel::detail::xla

#pragma once

#include <c10/core/Device.h>

#include <array>
#include <vector>

#include "firesteel/backends/xla/lazy/hash.h"
#include "firesteel/backends/xla/lazy/lazy.h"

namespace firesteel::detail::xla {

/// The scalars of a program travel in one array for each of these, whatever their number. All that
/// have 32 bits or fewer share the first, a real number as a float's bits.
inline constexpr std::array kPackDtypes{c10::kInt, c10::kLong, c10::kDouble};

size_t pack_of(ScalarType dtype);

/// A small step's lists fit in this without the allocator, whose lock the plugin's threads often
/// hold.
template <class T>
using StepList = c10::SmallVector<T, 64>;

/// A pending graph in the order of a program. Its parameters are `buffers`, then the packs that are
/// not empty. The caller holds the graph lock, and keeps the roots alive.
struct Linearization {
  struct Root {
    const LazyNode* node;
    /// The serial of the buffer that this value replaces, whose memory it may take, or 0.
    uint64_t replaces;
  };

  /// For a function, which is never run itself: only `nodes`, `outputs` and `replicas` are set. The
  /// graph below `arguments` is left out.
  Linearization(LazyList results, LazyList arguments);
  Linearization(c10::ArrayRef<Root> roots, c10::DeviceIndex device);

  size_t parameter_count() const;
  /// The contents of a pack.
  std::string pack_bytes(size_t pack) const;

  StepList<const LazyNode*> nodes;  ///< Operands first. `mark.position` is the index here.
  StepList<const LazyNode*> buffers;
  std::array<StepList<const LazyNode*>, kPackDtypes.size()> scalars;
  StepList<const LazyNode*> outputs;
  StepList<size_t> output_of_root;

  /// On how many devices it runs: as many as anything in it is split among, or else as many as hold
  /// a buffer that it updates.
  int replicas = 1;
  std::vector<bool> output_in_parts;

  /// For each buffer, the output that may take its memory, or -1.
  StepList<int64_t> donated_to;
  /// The donated buffers that something else still uses, and that are therefore copied. They are
  /// not part of the fingerprint, so keeping a copy of a weight causes no compile.
  std::vector<int64_t> kept;

  /// Equal for traces that are the same program.
  Fingerprint fingerprint;

 private:
  void visit(const LazyNode* root, uint64_t traversal);
  void place_outputs(c10::DeviceIndex device);
  void plan_donation(c10::ArrayRef<Root> roots);
};

}  // namespace firesteel::detail::xla

#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "firesteel/checkpoint/file/frozen_references.h"
#include "firesteel/checkpoint/frozen_folder.h"

namespace firesteel::detail {

/// A state that has stand-ins for the tensors that files in `frozen/` hold.
struct SplitState {
  Dict state;
  StandIns stand_ins{};
  FrozenFolder::Holds holds{};
};

/// Chooses, for each save of one handler, the tensors that stay out of the checkpoint. Being frozen
/// only makes a tensor a candidate. It is left out for its bytes alone, so a change is never
/// missed.
class FrozenTensors {
 public:
  /// The candidates of `state`. There are none if they are too small a part of it.
  static std::vector<at::Tensor> candidates(const Dict& state);

  /// Call it before training. A module of which nothing trains may be an average or a target
  /// network, and its first save must know whether it has changed.
  void note_beginning(const Dict& state);

  /// Stores in `folder` what it lacks, and waits for that. If that fails, the state stays whole.
  SplitState split(const Dict& state, FrozenFolder& folder);

 private:
  struct Sighting {
    std::string key;
    std::string stamp;  // Changes with every write. It is empty if the device cannot tell.
  };

  Sighting look_at(const std::string& place, const at::Tensor& tensor) const;

  std::map<std::string, Sighting> last_;  // By the place in the state.
};

}  // namespace firesteel::detail

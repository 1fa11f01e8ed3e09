#pragma once

#include <map>
#include <string>
#include <vector>

namespace firesteel::detail::xla::pjrt {

/// The part of XLA's CompileOptionsProto that Firesteel sets.
struct CompileOptions {
  /// The options for a program with that many parameters that runs on devices of `platform`.
  static CompileOptions on(const std::string& platform, std::vector<int> device_ids,
                           size_t parameter_count);

  /// The global ids of the devices among which the program is partitioned.
  std::vector<int> device_ids{0};
  /// Passes all parameters as one tuple, which a TPU needs when there are thousands.
  bool tuple_parameters = false;
  /// XLA's debug options, by name.
  std::map<std::string, bool> flags;

  /// The message in protobuf's wire format.
  std::string serialize() const;
};

}  // namespace firesteel::detail::xla::pjrt

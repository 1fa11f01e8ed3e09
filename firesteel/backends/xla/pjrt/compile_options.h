#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace firesteel::detail::xla::pjrt {

/// The part of XLA's CompileOptionsProto that Firesteel sets.
struct CompileOptions {
  /// The options for a program with that many parameters that runs on devices of `platform`, and is
  /// compiled by the library at `plugin`.
  static CompileOptions on(const std::string& platform, const std::filesystem::path& plugin,
                           std::vector<int> device_ids, size_t parameter_count);

  /// The global ids of the devices among which the program is partitioned.
  std::vector<int> device_ids{0};
  /// Passes all parameters as one tuple, which a TPU needs when there are thousands.
  bool tuple_parameters = false;
  /// XLA's debug options, by name.
  std::map<std::string, std::variant<bool, std::string>> flags;

  /// The message in protobuf's wire format.
  std::string serialize() const;
};

}  // namespace firesteel::detail::xla::pjrt

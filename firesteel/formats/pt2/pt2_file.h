#pragma once

// Reads the files of `torch.export.save` and `package_pt2`. docs/exported.md has the limits.

#include <filesystem>

#include "firesteel/formats/pt2/pt2_program.h"

namespace firesteel::detail::pt2 {

struct Pt2Program : Pt2Graph {
  std::vector<at::Tensor> weights;  ///< One for each of the graph's, on the CPU.
};

struct Pt2File {
  /// One, or else that for training and that for evaluation. Those two have the same layers, and
  /// share their parameters and buffers.
  std::vector<Pt2Program> programs;
  std::map<std::string, std::string> extra_files;
};

/// `program` is the one to read, or empty for the default. `namespaces` are those whose operators
/// may be called beside "aten". Throws a FileError.
Pt2File read_pt2(const std::filesystem::path& path, const std::string& program,
                 const std::vector<std::string>& namespaces);

}  // namespace firesteel::detail::pt2

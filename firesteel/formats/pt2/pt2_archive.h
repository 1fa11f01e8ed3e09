#pragma once

// The zip file around exported programs: its members under the one root folder.

#include <ATen/core/Tensor.h>

#include "firesteel/core/value.h"
#include "firesteel/formats/zip.h"

namespace firesteel::detail::pt2 {

class Pt2Archive {
 public:
  /// Refuses a file of another kind, and says which kind if it is one of PyTorch's.
  explicit Pt2Archive(const std::filesystem::path& path);

  /// The names of the members that start and end so, without that start and end.
  std::vector<std::string> names(const std::string& start, std::string_view end = "") const;
  bool has(const std::string& name) const { return members_.contains(root_ + name); }
  /// Refuses more than `kMaxHeaderBytes`.
  std::string text(const std::string& name) const;
  /// Its first `count` bytes, or all if it has fewer.
  std::string start(const std::string& name, uint64_t count) const;
  Value json(const std::string& name) const;
  /// As a tensor of bytes.
  at::Tensor bytes(const std::string& name) const;

 private:
  const ZipMember& member(const std::string& name) const;

  InputFile file_;
  ZipDirectory members_;
  std::string root_;  // With its slash.
};

}  // namespace firesteel::detail::pt2

#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "firesteel/io/file_error.h"

namespace firesteel::testing {

/// A file in memory, which holds these bytes until the next call.
inline std::filesystem::path file_holding(const uint8_t* data, size_t size) {
  static const int descriptor = memfd_create("fuzz", 0);
  if (ftruncate(descriptor, 0) != 0 ||
      pwrite(descriptor, data, size, 0) != static_cast<ssize_t>(size)) {
    std::abort();
  }
  return "/proc/self/fd/" + std::to_string(descriptor);
}

template <class Refusal = FileError, class Read>
void may_refuse(const Read& read) {
  try {
    read();
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): it is the right answer to bad input.
  }
}

}  // namespace firesteel::testing

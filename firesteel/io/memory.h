#pragma once

// For files that are sound, and too large for the memory.

#include <c10/util/Exception.h>

#include <new>

#include "firesteel/io/input_file.h"

namespace firesteel::detail {

class NotEnoughMemory : public Error {
 public:
  using Error::Error;
};

/// Refuses more than the machine or its container has. Linux would grant it piece by piece, and
/// then kill the process.
void require_memory(uint64_t bytes);

/// Runs `read`, and turns a failed allocation into a NotEnoughMemory.
template <class Read>
auto within_memory(const Read& read) {
  try {
    return read();
  } catch (const c10::Error& error) {
    if (error.msg().find("can't allocate memory") == std::string::npos) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is reported below.
  }
  throw NotEnoughMemory("there is not enough memory for what it holds");
}

}  // namespace firesteel::detail

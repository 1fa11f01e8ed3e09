#pragma once

#include "firesteel/core/error.h"

namespace firesteel {

/// A file that is missing, cut short, corrupt, or past a limit. The message has its name and the
/// cause.
class FIRESTEEL_API FileError : public Error {
 public:
  using Error::Error;
};

}  // namespace firesteel

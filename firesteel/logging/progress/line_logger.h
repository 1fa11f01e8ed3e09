#pragma once

#include "firesteel/logging/records/log_sink.h"

namespace firesteel {

/// Prints the numbers and strings of each record on one line, above any progress bar.
class FIRESTEEL_API LineLogger : public LogSink {
 public:
  /// `descriptor` is the file descriptor to write to; standard error by default.
  explicit LineLogger(int descriptor = 2) : descriptor_(descriptor) {}

  std::string name() const override;
  void write(std::span<const LogRecord> records) override;

 private:
  int descriptor_;
};

}  // namespace firesteel

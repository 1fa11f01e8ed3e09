#pragma once

#include <memory>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel {
namespace detail {
class LogOwner;
}

/// Writes TensorBoard's event files in a folder, which holds one run. A matrix becomes an image.
class FIRESTEEL_API TensorboardLogger : public LogSink {
 public:
  explicit TensorboardLogger(const std::filesystem::path& folder);

  std::string name() const override;
  std::filesystem::path location() const override { return folder_ / "events"; }
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;
  void finish(RunStatus status) override;

 private:
  std::filesystem::path folder_;
  std::shared_ptr<detail::LogOwner> owner_;
  std::filesystem::path file_;
  Dict parameters_;
  bool has_parameters_ = false;  // Whether the folder has.
  int64_t step_ = 0;
};

}  // namespace firesteel

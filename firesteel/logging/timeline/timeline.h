#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "firesteel/engine/engine_base.h"

namespace firesteel {

namespace detail {
class ChromeTrace;
}

struct TimelineOptions {
  /// Recording stops, with a warning, after this many spans. Each takes 40 bytes of memory.
  size_t max_spans = 500'000;
};

/// Records engines' epochs, fetches, steps and handlers, and XLA's compiles, launches and reads, as
/// a Chrome trace for Perfetto. The file is written whenever an outermost engine's run ends.
///
/// Copies share one recording, and the engines keep it alive. Only rank 0 records.
class FIRESTEEL_API Timeline {
 public:
  explicit Timeline(const std::filesystem::path& path, const TimelineOptions& options = {});

  /// `name` tells the engine's spans from those of others.
  void attach(EngineBase& engine, const std::string& name = "trainer") const;
  /// Writes what has been recorded so far, or throws.
  void save() const;

 private:
  std::shared_ptr<detail::ChromeTrace> trace_;
};

}  // namespace firesteel

#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "firesteel/devices/activity.h"

namespace firesteel::detail {

/// Spans on tracks, and their file in Chrome's trace format. Any thread may use it.
class ChromeTrace final : public DeviceListener {
 public:
  struct Label {
    std::string_view name;
    std::string_view category;
    int64_t iteration = -1;  ///< Not shown if negative.
  };

  ChromeTrace(std::filesystem::path path, size_t max_spans);

  /// Returns a new track, for spans that do not nest with those of a thread.
  uint32_t add_track(const std::string& name);
  /// Spans nest on their track, which by default is that of the calling thread.
  void open(const Label& label, uint32_t track = kThreadTrack);
  void close(uint32_t track = kThreadTrack);

  void begin(DeviceActivity activity) noexcept override;
  void end(DeviceActivity activity) noexcept override;

  /// Spans that are still open end now in the file.
  /// A later save writes only what is new.
  void save();

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr uint32_t kThreadTrack = UINT32_MAX;
  static constexpr size_t kNotRecorded = SIZE_MAX;

  struct Span {
    int64_t begin;  // Nanoseconds since `began_`.
    int64_t end;    // Negative while it is open.
    int64_t iteration;
    uint32_t name;
    uint32_t category;
    uint32_t track;
  };
  struct Track {
    std::string name;
    std::vector<size_t> open;  // Positions in `spans_`.
  };

  int64_t now() const;
  uint32_t resolve(uint32_t track);
  uint32_t word(std::string_view text);
  std::string head() const;

  const std::filesystem::path path_;
  const size_t max_spans_;
  const Clock::time_point began_ = Clock::now();

  mutable std::mutex mutex_;
  std::vector<Span> spans_;
  std::vector<Track> tracks_;
  std::map<std::thread::id, uint32_t> threads_;
  std::map<std::string, uint32_t, std::less<>> words_;
  std::vector<std::string> word_texts_;  // By the numbers that `words_` gives them.
  bool full_ = false;

  // The part of the file that no later save changes: its head, and the spans before the first open
  // one.
  struct Written {
    size_t tracks = 0;
    size_t spans = 0;
    uint64_t bytes = 0;
    uint64_t file_bytes = 0;
  } written_;
};

}  // namespace firesteel::detail

#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// Writes lines to a file descriptor, with at most one line below them that is redrawn in place.
/// All who write to a descriptor share one Terminal, from `of`, and hold `mutex` while they use it.
class Terminal {
 public:
  static std::shared_ptr<Terminal> of(int descriptor);
  explicit Terminal(int descriptor);

  /// Whether a line can be redrawn. If not, the output is plain lines.
  bool is_live() const { return live_; }
  bool has_unicode() const { return unicode_; }
  /// The columns that a line may fill without wrapping.
  size_t width() const;
  /// `text` in the SGR style `code`, if colour is on.
  std::string styled(std::string_view code, std::string_view text) const;

  /// Writes a line that stays, in place of the redrawn one.
  void print(std::string_view line);
  /// Replaces the redrawn line, which `clear` removes.
  void show(std::string_view line);
  void clear();

  std::mutex mutex;

 private:
  void write(std::string_view text) const;

  int descriptor_;
  bool live_;
  bool colour_;
  bool unicode_;
  bool showing_ = false;
};

}  // namespace firesteel::detail

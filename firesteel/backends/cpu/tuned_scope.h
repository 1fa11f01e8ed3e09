#pragma once

namespace firesteel::detail::cpu {

/// While one that is `on` is the innermost, this thread's CPU tensors take kept memory, and its
/// matrix products the kernel that suits the processor.
class TunedScope {
 public:
  explicit TunedScope(bool on);
  ~TunedScope();
  TunedScope(const TunedScope&) = delete;
  TunedScope& operator=(const TunedScope&) = delete;

  static bool active();

 private:
  bool outer_;
};

}  // namespace firesteel::detail::cpu

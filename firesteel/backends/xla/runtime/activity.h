#pragma once

#include <cstdint>
#include <memory>

#include "firesteel/core/api.h"

/// Lets a progress bar or a timeline hear what the XLA device is doing.
namespace firesteel::detail {

enum class XlaActivity : uint8_t {
  compile,
  load,     ///< Of a compiled program, from the cache on disk.
  execute,  ///< The launch; the device may go on after it.
  read      ///< A copy to the host, with the wait for its value.
};

/// Is called on the thread that does the work, and must not use tensors.
class FIRESTEEL_API XlaListener {
 public:
  virtual ~XlaListener() = default;
  virtual void begin(XlaActivity activity) noexcept = 0;
  virtual void end(XlaActivity activity) noexcept = 0;
};

/// `listener` hears of all activity in the process for as long as it lives.
FIRESTEEL_API void add_xla_listener(const std::shared_ptr<XlaListener>& listener);

/// Tells the listeners that an activity lasts as long as this object.
class FIRESTEEL_API XlaActivityScope {
 public:
  explicit XlaActivityScope(XlaActivity activity);
  ~XlaActivityScope();
  XlaActivityScope(const XlaActivityScope&) = delete;
  XlaActivityScope& operator=(const XlaActivityScope&) = delete;

 private:
  struct Listeners;
  friend void add_xla_listener(const std::shared_ptr<XlaListener>& listener);

  XlaActivity activity_;
  std::shared_ptr<const Listeners> listeners_;  // Those that heard it begin.
};

}  // namespace firesteel::detail

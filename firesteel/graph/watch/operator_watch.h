#pragma once

// Shows the library what a user's function does, by the ATen operators that it calls. A watch only
// looks: each operator runs as it would without one, about a microsecond later.

#include <ATen/core/ivalue.h>

#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail {

/// One call of an operator.
struct OperatorCall {
  struct Signature {
    std::string name;  ///< Without "aten::".
    std::vector<std::string> arguments;
    std::vector<bool> is_written;
  };

  const Signature& signature;
  c10::ArrayRef<const c10::IValue> arguments;
  /// Whether the watched code made the call itself, and not another operator.
  bool is_outermost;

  bool has(std::string_view argument) const;
  /// None if the operator has no such argument.
  const c10::IValue& operator[](std::string_view argument) const;
  /// Whether that argument is a running statistic of a norm, which this call updates.
  bool is_statistic(size_t argument) const;
};

/// Sees the operators of this thread from its construction until `stop`. Watches may nest. Its
/// functions must not throw, and no watch sees the operators that they call.
class OperatorWatch {
 public:
  OperatorWatch();
  OperatorWatch(const OperatorWatch&) = delete;
  OperatorWatch& operator=(const OperatorWatch&) = delete;
  virtual ~OperatorWatch() { stop(); }

  void stop();
  /// Whether any watch sees this thread's operators now.
  static bool is_any_looking();

  /// Blinds the watches that are open when it is made, for as long as it lives.
  class Pause {
   public:
    Pause();
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    size_t outer_;
  };

 private:
  friend struct OpenWatches;

  virtual void before(const OperatorCall& call) = 0;
  /// The results of an outermost call.
  virtual void after(c10::ArrayRef<c10::IValue> /*results*/) {}

  int depth_ = 0;
  bool is_open_ = true;
};

}  // namespace firesteel::detail

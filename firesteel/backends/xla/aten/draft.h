#pragma once

// A captured step becomes one function of the program. It is made by running the step's graph on
// placeholders, through the lowerings that serve every other call. These are the few places where a
// lowering must behave differently then.

#include <ATen/core/Generator.h>

#include "firesteel/backends/xla/lazy/lazy.h"
#include "firesteel/graph/graph.h"

namespace firesteel::detail::xla {

/// The key of one random operator: two uint32 inputs of the program.
struct RandomKey {
  explicit RandomKey(uint64_t bits);

  Lazy low;
  Lazy high;
};

/// What the host makes of a rate before it sends it, in double precision.
using RateFormula = double (*)(double);

/// Says why a step cannot be a function, in words for the user.
class NotAFunction : public Error {
 public:
  using Error::Error;
};

/// While it lives, the checks of this thread's operators are gathered here, and not on the device.
/// The pending graph does not take its operators for the start of a training step.
struct HeldFaults {
  HeldFaults() : outer(std::exchange(xla_thread().held_faults, this)) {}
  ~HeldFaults() { xla_thread().held_faults = outer; }
  HeldFaults(const HeldFaults&) = delete;
  HeldFaults& operator=(const HeldFaults&) = delete;

  HeldFaults* outer;
  Lazy code;  ///< As `first_fault` gives it. Undefined if nothing was checked.
};

/// While it lives, this thread's operators build a function, and nothing is launched. It collects
/// the function's arguments that are not tensors. It needs the graph lock throughout.
struct FunctionDraft {
  struct DrawnKey {
    std::optional<at::Generator> generator;
    uint64_t bits;
    RandomKey key;
  };
  struct RateArgument {
    size_t number;  ///< An index of the graph's number inputs.
    RateFormula formula;
    Lazy input;
  };

  FunctionDraft() { xla_thread().draft = this; }
  ~FunctionDraft() { xla_thread().draft = nullptr; }
  FunctionDraft(const FunctionDraft&) = delete;
  FunctionDraft& operator=(const FunctionDraft&) = delete;

  const graph::Node* node = nullptr;  ///< The one that is being lowered.
  std::vector<DrawnKey> keys;
  std::vector<RateArgument> rates;
  HeldFaults faults;
};

/// The most bytes of a host tensor that a function holds as a constant.
inline constexpr size_t kMostHostBytes = size_t{1} << 16U;

/// Takes the next key from a CPU generator, the default one if none is given.
RandomKey draw_key(const std::optional<at::Generator>& generator);

/// `formula(value)` as an input of the program, for the operator's argument `name`. If that is a
/// number input of a captured step, each run of the step sends it anew.
Lazy rate_input(std::string_view name, double value, ScalarType dtype,
                RateFormula formula = nullptr);

/// Makes the next read throw if any element of `bad` is true. The rest is as for `first_fault`.
void add_check(c10::DeviceIndex device, const Lazy& bad, const char* source, const char* wanted);

/// Throws NotAFunction if this thread is drafting a function.
template <class... Words>
void refuse_in_draft(const Words&... reason) {
  if (xla_thread().draft != nullptr) throw NotAFunction(concat(reason...));
}

}  // namespace firesteel::detail::xla

#include "firesteel/backends/xla/aten/draft.h"

#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>

#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/runtime/faults.h"

namespace firesteel::detail::xla {

RandomKey::RandomKey(uint64_t bits)
    : low(input(static_cast<int64_t>(bits), c10::kUInt32)),
      high(input(static_cast<int64_t>(bits >> 32U), c10::kUInt32)) {}

RandomKey draw_key(const std::optional<at::Generator>& generator) {
  auto* const source = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(source->mutex_);
  const uint64_t bits = source->random64();
  FunctionDraft* const draft = xla_thread().draft;
  if (draft == nullptr) return RandomKey(bits);
  // A node that repeats a draw finds the generator rewound, and so gets the same bits again.
  const auto earlier = std::ranges::find_if(draft->keys, [&](const FunctionDraft::DrawnKey& it) {
    return it.bits == bits && it.generator == generator;
  });
  if (earlier != draft->keys.end()) return earlier->key;
  return draft->keys.emplace_back(FunctionDraft::DrawnKey{generator, bits, RandomKey(bits)}).key;
}

Lazy rate_input(std::string_view name, double value, ScalarType dtype, RateFormula formula) {
  Lazy rate = input(formula != nullptr ? formula(value) : value, dtype);
  FunctionDraft* const draft = xla_thread().draft;
  const graph::Argument* const argument = draft != nullptr ? draft->node->find(name) : nullptr;
  if (argument != nullptr && argument->number)
    draft->rates.push_back({*argument->number, formula, rate});
  return rate;
}

void add_check(c10::DeviceIndex device, const Lazy& bad, const char* source, const char* wanted) {
  HeldFaults* const held = xla_thread().held_faults;
  const bool has_earlier = held != nullptr && held->code.defined();
  Lazy code = first_fault(has_earlier ? held->code : constant(0, c10::kInt), bad, source, wanted);
  if (held != nullptr) {
    held->code = std::move(code);
  } else {
    record_fault(device, code);
  }
}

}  // namespace firesteel::detail::xla

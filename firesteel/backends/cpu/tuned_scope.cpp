#include "firesteel/backends/cpu/tuned_scope.h"

#include <utility>

namespace firesteel::detail::cpu {
namespace {

thread_local bool tuned = false;

}  // namespace

TunedScope::TunedScope(bool on) : outer_(std::exchange(tuned, on)) {}

TunedScope::~TunedScope() { tuned = outer_; }

bool TunedScope::active() { return tuned; }

}  // namespace firesteel::detail::cpu

#include "firesteel/exporter/sizes/batch_axes.h"

#include <algorithm>

#include "firesteel/exporter/sizes/probe_set.h"

namespace firesteel::detail::exporting {
namespace {

constexpr int kMostGuesses = 64;

bool runs_with_larger_batch(const TraceSubject& subject, InputSpace& space) {
  return ProbeSet(subject, space).add({space.example_sizes()[0] + space.axes[0].step}) != nullptr;
}

// Tries each dimension of the batch's size, and then none, in this input and those after it.
bool guess_from(size_t input, const TraceSubject& subject, InputSpace& space, int& guesses) {
  if (input == space.dims.size())
    return ++guesses <= kMostGuesses && runs_with_larger_batch(subject, space);
  const int64_t batch = space.example_sizes()[0];
  std::vector<std::optional<size_t>>& dims = space.dims[input];
  for (size_t dim = 0; dim <= dims.size() && guesses < kMostGuesses; ++dim) {
    std::ranges::fill(dims, std::nullopt);
    if (dim < dims.size() && space.examples[input].sizes()[dim] != batch) continue;
    if (dim < dims.size()) dims[dim] = 0;
    if (guess_from(input + 1, subject, space, guesses)) return true;
  }
  return false;
}

}  // namespace

void find_batch_axes(const TraceSubject& subject, InputSpace& space) {
  const auto has_batch = [](const auto& dims) { return !dims.empty() && dims[0].has_value(); };
  const size_t next = std::ranges::find_if(space.dims, has_batch) - space.dims.begin() + 1;
  if (next >= space.dims.size() || runs_with_larger_batch(subject, space)) return;
  InputSpace guess = space;
  if (int guesses = 0; guess_from(next, subject, guess, guesses)) space = std::move(guess);
}

}  // namespace firesteel::detail::exporting

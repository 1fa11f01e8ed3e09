#pragma once

// Work that one rank does alone. It runs in a LocalScope, so it may use engines and loaders.

#include <functional>
#include <type_traits>
#include <utility>

#include "firesteel/distributed/ranks.h"

namespace firesteel {
namespace distributed {

struct OneRankOptions {
  int rank = 0;
  /// Counts `rank` within each host.
  bool local = false;
  /// For `one_rank_only`: makes all ranks wait until the one is done.
  bool with_barrier = false;
};

/// Runs `work` on one rank, and then on the others, as for a download that they find done.
FIRESTEEL_API void one_rank_first(const std::function<void()>& work,
                                  const OneRankOptions& options = {});

}  // namespace distributed

namespace detail {

FIRESTEEL_API void run_on_one_rank(const std::function<void()>& work,
                                   const distributed::OneRankOptions& options);

}  // namespace detail

namespace distributed {

/// A function, or a handler, that calls `work` on one rank and does nothing on the others.
template <class F>
[[nodiscard]] auto one_rank_only(F work, const OneRankOptions& options = {}) {
  return [work = std::move(work), options]<class... Args>(Args&&... args) mutable
    requires std::is_invocable_v<F&, Args...>
  { detail::run_on_one_rank([&] { work(std::forward<Args>(args)...); }, options); };
}

}  // namespace distributed
}  // namespace firesteel

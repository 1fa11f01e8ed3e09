#pragma once

// What is said at rank 0's door. It greets, a process sends its claim, and the door answers. Each
// message has a fixed size, so nothing that a stranger sends can make it allocate.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "firesteel/io/launch/placement.h"

namespace firesteel::detail {

inline constexpr std::string_view kGreeting = "firesteel door 1\n";

struct Claim {
  JobIdentity job;
  /// A digest of the name of its host.
  uint64_t node = 0;
  int32_t rank = 0;
  int32_t world_size = 0;
};

/// Text of at most `Size` bytes. More is cut off.
template <size_t Size>
class FixedText {
 public:
  FixedText() = default;
  explicit FixedText(std::string_view text) { text.copy(letters_.data(), Size); }
  std::string get() const { return {letters_.begin(), std::ranges::find(letters_, '\0')}; }

 private:
  std::array<char, Size> letters_{};
};

struct Answer {
  enum class Kind : uint32_t {
    /// The claim holds. `admitted` or `refused` follows, when all have come or time is up.
    seated,
    /// `text` is the prefix of the job's keys in the store.
    admitted,
    /// The claim is for the job's next program, or its next attempt, and this one has not yet
    /// ended.
    later,
    other_job,
    /// `text` says why.
    refused,
  };

  Kind kind = Kind::refused;
  uint32_t store_port = 0;
  /// Empty for the address by which the door was reached.
  FixedText<64> store_address;
  FixedText<440> text;
};

}  // namespace firesteel::detail

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace firesteel::detail::xla {

/// Folds `word` into `hash` with one wide multiplication. The same in every process.
inline uint64_t mix(uint64_t hash, uint64_t word) {
  const auto product =
      static_cast<__uint128_t>(hash ^ word ^ 0xa0761d6478bd642f) * 0x9e3779b97f4a7c15;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
}

/// A hash wide enough to stand for what was hashed. It guards against accidents, not attacks.
struct Fingerprint {
  void add(uint64_t word) {
    low = mix(low, word);
    high = mix(high + 0xe7037ed1a0b428db, word * 0x8ebc6af09c88c6e3);
  }
  void add(std::string_view bytes);

  /// 32 hexadecimal digits.
  std::string hex() const;

  auto operator<=>(const Fingerprint&) const = default;

  uint64_t low = 0;
  uint64_t high = 0;
};

}  // namespace firesteel::detail::xla

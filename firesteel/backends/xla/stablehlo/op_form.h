#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace firesteel::detail::xla::stablehlo {

/// An operation's name and the text of its attributes, with placeholders for their values:
///
///   $int    3       $list   [1, 2]            $bools  array<i1: true, false>
///   $bool   true    $array  array<i64: 1, 2>  $pairs  dense<[[1, 2]]> : tensor<1x2xi64>
///   $(A|B)  A for 0, B for 1
///
/// A form is hashed by the compiler, so that recording an operation touches no text.
class OpForm {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a bare name is a form
  consteval OpForm(const char* name, const char* attributes = "")
      : name_(name), attributes_(attributes), hash_(fnv1a(attributes, fnv1a(name, kFnvBasis))) {}

  constexpr const char* name() const { return name_; }
  constexpr uint64_t hash() const { return hash_; }

  /// The attributes' text. `words` holds, for each placeholder, a count and that many integers.
  std::string format_attributes(std::span<const int64_t> words) const;

 private:
  static constexpr uint64_t kFnvBasis = 0xcbf29ce484222325;
  static constexpr uint64_t kFnvPrime = 0x100000001b3;

  static consteval uint64_t fnv1a(const char* text, uint64_t hash) {
    for (; *text != '\0'; ++text) {
      hash = (hash ^ static_cast<uint8_t>(*text)) * kFnvPrime;
    }
    return hash;
  }

  const char* name_;
  const char* attributes_;
  uint64_t hash_;
};

}  // namespace firesteel::detail::xla::stablehlo

#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// XXH3-64, which keeps up with memory; zlib's CRC-32 would take longer than the read it checks.
class Checksum {
 public:
  static constexpr size_t kDigits = 16;

  Checksum();
  ~Checksum();

  void add(std::string_view bytes);
  /// In lower-case hexadecimal.
  std::string digits() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace firesteel::detail

#pragma once

// Protobuf messages with no generated code, on protozero. LibTorch carries Google's Protobuf, which
// a second copy in the process would clash with.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// Builds a message. Each function adds the field of that number.
class Proto {
 public:
  Proto& integer(int field, int64_t value);
  Proto& real32(int field, float value);
  Proto& real64(int field, double value);
  /// Repeated fields, packed.
  Proto& integers(int field, std::span<const int64_t> values);
  Proto& reals64(int field, std::span<const double> values);
  Proto& bytes(int field, std::string_view value);
  Proto& message(int field, const Proto& value) { return bytes(field, value.data_); }
  /// Only the start of a field of `size` bytes, which the caller writes after this message.
  Proto& start_of_bytes(int field, uint64_t size);

  const std::string& data() const { return data_; }

 private:
  std::string data_;
};

/// The first field of that number in `message`, or 0 or no bytes if it has none or is damaged.
int64_t proto_integer(std::string_view message, int field);
std::string_view proto_bytes(std::string_view message, int field);

}  // namespace firesteel::detail

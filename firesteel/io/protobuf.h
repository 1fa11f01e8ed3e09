#pragma once

// The little of Protobuf's wire format that event files need. LibTorch carries a Protobuf of its
// own, which a second one in the process would clash with.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace firesteel::detail {

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// Builds a message. Each function adds the field of that number.
class Proto {
 public:
  Proto& integer(int field, int64_t value);
  Proto& real32(int field, float value);
  Proto& real64(int field, double value);
  Proto& bytes(int field, std::string_view value);
  Proto& message(int field, const Proto& value) { return bytes(field, value.data_); }

  const std::string& data() const { return data_; }

 private:
  std::string data_;
};

/// The first field of that number in `message`, or 0 or nothing if there is none.
int64_t proto_integer(std::string_view message, int field);
std::string_view proto_bytes(std::string_view message, int field);

}  // namespace firesteel::detail

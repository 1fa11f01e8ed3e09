#include "firesteel/io/protobuf.h"

namespace firesteel::detail {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string field_key(int field, WireType type) { return varint(uint64_t(field) << 3 | type); }

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

struct FieldValue {
  uint64_t number = 0;
  std::string_view bytes;
};

FieldValue find_field(std::string_view message, int field) {
  while (!message.empty()) {
    const uint64_t key = take_varint(message);
    const uint64_t type = key & 7;
    FieldValue value;
    if (type == kVarint) {
      value.number = take_varint(message);
    } else {
      const uint64_t size = type == kDelimited ? take_varint(message) : type == kFixed64 ? 8 : 4;
      value.bytes = message.substr(0, size);
      message.remove_prefix(value.bytes.size());
    }
    if (key >> 3 == uint64_t(field)) return value;
  }
  return {};
}

}  // namespace

Proto& Proto::integer(int field, int64_t value) {
  data_ += field_key(field, kVarint) + varint(value);
  return *this;
}

Proto& Proto::real32(int field, float value) {
  data_ += field_key(field, kFixed32) + little_endian(value);
  return *this;
}

Proto& Proto::real64(int field, double value) {
  data_ += field_key(field, kFixed64) + little_endian(value);
  return *this;
}

Proto& Proto::bytes(int field, std::string_view value) {
  data_.append(field_key(field, kDelimited)).append(varint(value.size())).append(value);
  return *this;
}

int64_t proto_integer(std::string_view message, int field) {
  return static_cast<int64_t>(find_field(message, field).number);
}

std::string_view proto_bytes(std::string_view message, int field) {
  return find_field(message, field).bytes;
}

}  // namespace firesteel::detail

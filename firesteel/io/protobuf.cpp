#include "firesteel/io/protobuf.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace firesteel::detail {

Proto& Proto::integer(int field, int64_t value) {
  protozero::pbf_writer(data_).add_int64(field, value);
  return *this;
}

Proto& Proto::real32(int field, float value) {
  protozero::pbf_writer(data_).add_float(field, value);
  return *this;
}

Proto& Proto::real64(int field, double value) {
  protozero::pbf_writer(data_).add_double(field, value);
  return *this;
}

Proto& Proto::integers(int field, std::span<const int64_t> values) {
  protozero::pbf_writer(data_).add_packed_int64(field, values.begin(), values.end());
  return *this;
}

Proto& Proto::reals64(int field, std::span<const double> values) {
  protozero::pbf_writer(data_).add_packed_double(field, values.begin(), values.end());
  return *this;
}

Proto& Proto::bytes(int field, std::string_view value) {
  protozero::pbf_writer(data_).add_bytes(field, value.data(), value.size());
  return *this;
}

Proto& Proto::start_of_bytes(int field, uint64_t size) {
  const auto type = static_cast<uint64_t>(protozero::pbf_wire_type::length_delimited);
  protozero::add_varint_to_buffer(&data_, (static_cast<uint64_t>(field) << 3U) | type);
  protozero::add_varint_to_buffer(&data_, size);
  return *this;
}

int64_t proto_integer(std::string_view message, int field) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    return reader.next(field, protozero::pbf_wire_type::varint) ? reader.get_int64() : 0;
  } catch (const protozero::exception&) {
    return 0;
  }
}

std::string_view proto_bytes(std::string_view message, int field) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    if (!reader.next(field, protozero::pbf_wire_type::length_delimited)) return {};
    const protozero::data_view bytes = reader.get_view();
    return {bytes.data(), bytes.size()};
  } catch (const protozero::exception&) {
    return {};
  }
}

}  // namespace firesteel::detail

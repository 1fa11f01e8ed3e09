#include "firesteel/backends/xla/pjrt/compile_options.h"

#include <cstdint>

namespace firesteel::detail::xla::pjrt {
namespace {

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  return bytes + static_cast<char>(value);
}

std::string integer_field(uint64_t number, int64_t value) {
  return varint(number << 3U) + varint(static_cast<uint64_t>(value));
}

std::string bytes_field(uint64_t number, const std::string& bytes) {
  return varint((number << 3U) | 2U) + varint(bytes.size()) + bytes;
}

}  // namespace

CompileOptions CompileOptions::on(const std::string& platform, std::vector<int> device_ids,
                                  size_t parameter_count) {
  // JAX's limit. A TPU refuses programs from about 3,200 parameters on.
  constexpr size_t kMostUntupledTpuParameters = 2000;
  CompileOptions options;
  options.device_ids = std::move(device_ids);
  options.tuple_parameters = platform == "tpu" && parameter_count > kMostUntupledTpuParameters;
  // Or a cast to half and back is dropped, and with it the overflow that a loss scaler looks for.
  options.flags["xla_allow_excess_precision"] = false;
  // Or maximum and minimum drop NaN.
  if (platform == "cpu") options.flags["xla_cpu_enable_fast_min_max"] = false;
  return options;
}

// Field numbers are from xla/pjrt/proto/compile_options.proto and xla/xla_data.proto.
std::string CompileOptions::serialize() const {
  const auto partitions = static_cast<int64_t>(device_ids.size());
  std::string assignment = integer_field(1, 1) +          // replica_count
                           integer_field(2, partitions);  // computation_count
  for (const int id : device_ids) assignment += bytes_field(3, bytes_field(1, varint(id)));
  std::string build = integer_field(1, -1) +          // device_ordinal: left out, it would be 0
                      integer_field(4, 1) +           // num_replicas
                      integer_field(5, partitions) +  // num_partitions
                      bytes_field(9, assignment);
  if (partitions > 1) {
    build += integer_field(6, 1) +  // use_spmd_partitioning
             integer_field(19, 1);  // use_shardy_partitioner
  }

  std::string message = tuple_parameters ? integer_field(2, 1) : "";
  message += bytes_field(3, build);
  for (const auto& [name, value] : flags) {
    message +=
        bytes_field(7, bytes_field(1, name) + bytes_field(2, integer_field(2, value ? 1 : 0)));
  }
  return message;
}

}  // namespace firesteel::detail::xla::pjrt

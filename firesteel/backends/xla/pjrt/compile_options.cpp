#include "firesteel/backends/xla/pjrt/compile_options.h"

#include <array>
#include <cstdint>

#include "firesteel/backends/xla/pjrt/cuda_plugin.h"
#include "firesteel/io/protobuf.h"

namespace firesteel::detail::xla::pjrt {

CompileOptions CompileOptions::on(const std::string& platform, const std::filesystem::path& plugin,
                                  std::vector<int> device_ids, size_t parameter_count) {
  // JAX's limit. A TPU refuses programs from about 3,200 parameters on.
  constexpr size_t kMostUntupledTpuParameters = 2000;
  CompileOptions options;
  options.device_ids = std::move(device_ids);
  options.tuple_parameters = platform == "tpu" && parameter_count > kMostUntupledTpuParameters;
  // Or a cast to half and back is dropped, and with it the overflow that a loss scaler looks for.
  options.flags["xla_allow_excess_precision"] = false;
  // Or maximum and minimum drop NaN.
  if (platform == "cpu") options.flags["xla_cpu_enable_fast_min_max"] = false;
  if (platform == "cuda") {
    if (const auto tools = cuda_tools_beside(plugin))
      options.flags["xla_gpu_cuda_data_dir"] = tools->string();
  }
  return options;
}

// Field numbers are from xla/pjrt/proto/compile_options.proto and xla/xla_data.proto.
std::string CompileOptions::serialize() const {
  const auto partitions = static_cast<int64_t>(device_ids.size());
  Proto assignment;
  assignment.integer(1, 1);           // replica_count
  assignment.integer(2, partitions);  // computation_count
  for (const int64_t id : device_ids) assignment.message(3, Proto().integers(1, std::array{id}));
  Proto build;
  build.integer(1, -1);          // device_ordinal: left out, it would be 0
  build.integer(4, 1);           // num_replicas
  build.integer(5, partitions);  // num_partitions
  build.message(9, assignment);
  if (partitions > 1) {
    build.integer(6, 1);   // use_spmd_partitioning
    build.integer(19, 1);  // use_shardy_partitioner
  }

  Proto options;
  if (tuple_parameters) options.integer(2, 1);
  options.message(3, build);
  for (const auto& [name, value] : flags) {
    Proto setting;
    if (const auto* const text = std::get_if<std::string>(&value)) {
      setting.bytes(1, *text);
    } else {
      setting.integer(2, std::get<bool>(value) ? 1 : 0);
    }
    options.message(7, Proto().bytes(1, name).message(2, setting));
  }
  return options.data();
}

}  // namespace firesteel::detail::xla::pjrt

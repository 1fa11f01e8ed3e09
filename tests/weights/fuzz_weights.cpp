// Gives each input to the readers of weights, checkpoints and arrays. Anything but a result or a
// refusal is a failure.

#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/file/frozen_references.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/npy.h"
#include "firesteel/formats/state_codec.h"
#include "tests/support/fuzz.h"

namespace {

namespace fs = firesteel;

// LibTorch is not instrumented, so a view that reaches outside its storage is looked for here.
void check_bounds(const fs::Dict& weights) {
  for (const auto& [name, value] : weights) {
    if (value.kind() == fs::Value::Kind::dict) check_bounds(value.as<fs::Dict>());
    if (value.kind() != fs::Value::Kind::tensor) continue;
    const auto& tensor = value.as<at::Tensor>();
    if (tensor.layout() != at::kStrided || tensor.is_meta() || tensor.numel() == 0) continue;
    int64_t last = tensor.storage_offset();
    for (int64_t i = 0; i < tensor.dim(); ++i) last += (tensor.size(i) - 1) * tensor.stride(i);
    if ((last + 1) * tensor.itemsize() > tensor.storage().nbytes()) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using fs::testing::may_refuse;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  // A newer format is refused with a plain Error.
  may_refuse<fs::Error>([&] { check_bounds(fs::load_weights(path)); });
  may_refuse<fs::Error>([&] { fs::inspect_weights(path); });
  may_refuse([&] { fs::read_npy(path); });
  may_refuse([&] { fs::read_npz(path); });
  // In a file, the checksum keeps a changed state from ever reaching its decoder.
  static const fs::Dict tensors{{"i", at::zeros({1, 2}, at::kLong)}, {"v", at::ones({2})}};
  may_refuse<fs::Error>(
      [&] { fs::detail::decode_state({reinterpret_cast<const char*>(data), size}, tensors); });
  may_refuse<fs::Error>([&] {
    for (const auto& entry :
         fs::detail::parse_references({reinterpret_cast<const char*>(data), size})) {
      if (std::filesystem::path(entry.second.file).parent_path() != "frozen") std::abort();
    }
  });
  return 0;
}

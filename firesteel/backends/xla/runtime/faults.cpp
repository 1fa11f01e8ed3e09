#include "firesteel/backends/xla/runtime/faults.h"

#include <bit>
#include <map>

#include "firesteel/backends/xla/lazy/structured.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/backends/xla/runtime/counters.h"

namespace firesteel::detail::xla {
namespace {

struct Faults {
  struct Log {
    std::unique_ptr<StorageCell> first_code;  // 0 for none.
    bool is_unread = false;
  };

  std::array<Log, kMostDevices> logs;
  std::map<std::pair<const char*, const char*>, int32_t> codes;
  std::map<int32_t, std::string> messages;
};

Faults& faults() {
  static auto* const instance = new Faults;
  return *instance;
}

// A code is part of a program, so it must be the same in every process for the cache on disk.
int32_t code_of(const char* source, const char* wanted) {
  int32_t& code = faults().codes[{source, wanted}];
  if (code == 0) {
    const std::string message = concat(source, ": expected ", wanted);
    Fingerprint hash;
    hash.add(message);
    code = static_cast<int32_t>(hash.low | 1U);
    faults().messages[code] = message;
  }
  return code;
}

void clear(StorageCell& cell) {
  const int32_t none = 0;
  cell.set({upload({c10::kInt, {}}, &none, {cell.device()}), {}});
}

}  // namespace

Lazy first_fault(const Lazy& code, const Lazy& bad, const char* source, const char* wanted) {
  return where(reduce_max(bad, all_dims(bad)) & (code == 0), code_of(source, wanted), code);
}

void record_fault(DeviceIndex device, const Lazy& code) {
  auto& [cell, is_unread] = faults().logs.at(device);
  if (!cell) cell = std::make_unique<StorageCell>(device);
  // The checks of a graph that failed are dropped, or every later graph would hold it.
  if (!cell->contents().value.defined() || cell->has_failed()) clear(*cell);
  const Lazy& earlier = cell->contents().value;
  cell->set({where(earlier == 0, code, earlier), {}});
  is_unread = true;
  xla_thread().checked_devices |= 1U << static_cast<uint32_t>(device);
}

void throw_fault(DeviceIndex device) {
  auto& [cell, is_unread] = faults().logs.at(device);
  if (!is_unread || !is_buffer(cell->contents().value)) return;
  is_unread = false;
  int32_t code = 0;
  try {
    download(*cell->contents().value.node(), &code);
  } catch (const Error&) {
    clear(*cell);
    throw;
  }
  if (code == 0) return;
  clear(*cell);
  throw Error(concat(faults().messages[code], ". The XLA device found this after the call had ",
                     "returned, so results since the last read may be wrong"));
}

void throw_faults_of_this_thread() {
  uint32_t& devices = xla_thread().checked_devices;
  while (devices != 0) {
    const auto device = static_cast<DeviceIndex>(std::countr_zero(devices));
    devices &= devices - 1;
    StorageCell& cell = *faults().logs.at(device).first_code;
    if (cell.is_pending()) cell.compute();
    throw_fault(device);
  }
}

}  // namespace firesteel::detail::xla

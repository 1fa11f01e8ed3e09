#include "firesteel/amp/autocast.h"

#include <ATen/autocast_mode.h>

#include "firesteel/core/error.h"

namespace firesteel {

AmpMode parse_amp_mode(std::string_view name) {
  if (name == "off") return AmpMode::off;
  if (name == "bf16") return AmpMode::bf16;
  if (name == "fp16") return AmpMode::fp16;
  detail::fail("parse_amp_mode", "expected off, bf16 or fp16, got '", name, "'");
}

// LibTorch caches each weight's cast, and notices neither a changed weight nor a changed type. So
// the cache is emptied at both ends of every scope, nested ones too.

Autocast::Autocast(c10::Device device, AmpMode mode)
    : type_(device.type()),
      was_enabled_(at::autocast::is_autocast_enabled(type_)),
      earlier_dtype_(at::autocast::get_autocast_dtype(type_)) {
  at::autocast::clear_cache();
  at::autocast::increment_nesting();
  at::autocast::set_autocast_enabled(type_, mode != AmpMode::off);
  if (mode != AmpMode::off) {
    at::autocast::set_autocast_dtype(type_, mode == AmpMode::bf16 ? at::kBFloat16 : at::kHalf);
  }
}

Autocast::~Autocast() {
  at::autocast::set_autocast_dtype(type_, earlier_dtype_);
  at::autocast::set_autocast_enabled(type_, was_enabled_);
  at::autocast::decrement_nesting();
  at::autocast::clear_cache();
}

}  // namespace firesteel

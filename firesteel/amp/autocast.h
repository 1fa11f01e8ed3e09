#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <string_view>

#include "firesteel/core/api.h"

namespace firesteel {

enum class AmpMode : uint8_t { off, bf16, fp16 };

/// The mode named "off", "bf16" or "fp16", as a flag or a configuration file gives it.
FIRESTEEL_API AmpMode parse_amp_mode(std::string_view name);

/// While it lives, this thread runs matrix products and convolutions on `device` in 16 bits, and
/// what needs range in float32. Scopes nest, and `AmpMode::off` suspends an outer one. Put the
/// forward pass and the loss inside it, and the backward pass and the optimizer's step outside.
class FIRESTEEL_API Autocast {
 public:
  Autocast(c10::Device device, AmpMode mode);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  c10::DeviceType type_;
  bool was_enabled_;
  c10::ScalarType earlier_dtype_;
};

}  // namespace firesteel

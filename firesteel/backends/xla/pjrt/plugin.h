#pragma once

#include <pjrt_c_api.h>

#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace firesteel::detail::xla::pjrt {

/// A zeroed argument struct of the C API, with its size set.
template <class Args>
Args make_args() {
  Args args{};
  args.struct_size = sizeof(Args);
  return args;
}

/// For the structs that grew after the header we build with. A newer plugin refuses a short
/// struct, and takes zeros in its new fields as their defaults.
template <class Args>
struct Padded {
  Padded() { args.struct_size = sizeof(Padded); }

  Args args{};
  std::array<std::byte, 256> padding{};
};

/// StableHLO text as the C API takes it. The result points into `text`.
PJRT_Program as_program(std::string& text);

/// A loaded and initialized PJRT plugin. Plugins cannot be unloaded, so it lives until exit.
class Plugin {
 public:
  /// Loads the library at `path`, or returns it if it is loaded. Throws, with the fix, if it is
  /// missing, no PJRT plugin, or too old.
  static const Plugin& load(const std::filesystem::path& path);

  const PJRT_Api& api() const { return *api_; }
  const std::filesystem::path& path() const { return path_; }

  /// Frees `error`, if there is one, and throws it as a failure to do `action`.
  void check(PJRT_Error* error, std::string_view action) const;

  /// Frees `error`, and returns whether there was none.
  bool succeeded(PJRT_Error* error) const noexcept;

 private:
  explicit Plugin(std::filesystem::path path);

  std::filesystem::path path_;
  const PJRT_Api* api_ = nullptr;
};

/// Frees the C API's objects.
struct Destroyer {
  void operator()(PJRT_Buffer* buffer) const noexcept;
  void operator()(PJRT_Client* client) const noexcept;
  void operator()(PJRT_Event* event) const noexcept;
  void operator()(PJRT_Executable* executable) const noexcept;
  void operator()(PJRT_LoadedExecutable* executable) const noexcept;
  void operator()(PJRT_TopologyDescription* topology) const noexcept;

  const Plugin* plugin = nullptr;
};

template <class Object>
using Owned = std::unique_ptr<Object, Destroyer>;

}  // namespace firesteel::detail::xla::pjrt

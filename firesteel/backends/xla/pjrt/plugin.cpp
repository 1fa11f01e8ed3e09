#include "firesteel/backends/xla/pjrt/plugin.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/core/console.h"
#include "firesteel/core/error.h"

namespace firesteel::detail::xla::pjrt {
namespace {

// The oldest API whose table of functions is in today's order.
constexpr int kOldestMinorVersion = 57;

// A compiler's message can quote a whole program.
constexpr size_t kLongestMessage = 4000;

constexpr std::string_view kHowToGetAPlugin =
    "Set FIRESTEEL_XLA_PLUGIN to a PJRT plugin: xla_cpu_pjrt.so from `pip install xla-cpu-pjrt`, "
    "or libtpu.so from `pip install libtpu`";

// The plugin beside the library is as safe as the library, which is running already.
void refuse_if_anyone_can_replace(const std::filesystem::path& plugin) {
  using std::filesystem::perms;
  std::error_code error;
  if (std::filesystem::equivalent(plugin, cpu_plugin_path(), error)) return;
  for (std::filesystem::path part : {std::filesystem::canonical(plugin, error),
                                     std::filesystem::absolute(plugin, error).parent_path()}) {
    for (; part.has_relative_path(); part = part.parent_path()) {
      const std::filesystem::file_status status = std::filesystem::status(part, error);
      const auto has = [&](perms bit) { return (status.permissions() & bit) != perms::none; };
      if (error || !has(perms::others_write) || (is_directory(status) && has(perms::sticky_bit)))
        continue;
      fail("xla", "the PJRT plugin ", plugin.string(), " is not run, since any user can write ",
           part.string(), ". Check the plugin, and run `chmod o-w` on that");
    }
  }
}

const PJRT_Api* open_api(const std::filesystem::path& path) {
  if (path.has_parent_path()) refuse_if_anyone_can_replace(path);
  reserve_standard_descriptors();  // A plugin opens devices and sockets, and prints.
  void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): dlerror is thread-local on Linux
    fail("xla", "cannot load the PJRT plugin: ", dlerror(), ". ", kHowToGetAPlugin);
  }
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"));
  const PJRT_Api* const api = get_api != nullptr ? get_api() : nullptr;
  if (api == nullptr) {
    fail("xla", path.string(), " is not a PJRT plugin: it has no GetPjrtApi. ", kHowToGetAPlugin);
  }
  const PJRT_Api_Version& version = api->pjrt_api_version;
  if (version.major_version != PJRT_API_MAJOR || version.minor_version < kOldestMinorVersion) {
    fail("xla", "expected PJRT API ", PJRT_API_MAJOR, ".", kOldestMinorVersion, " or a later ",
         PJRT_API_MAJOR, ".x, but ", path.string(), " has ", version.major_version, ".",
         version.minor_version, ". Upgrade the plugin. ", kHowToGetAPlugin);
  }
  return api;
}

}  // namespace

PJRT_Program as_program(std::string& text) {
  static const std::string format = "mlir";
  auto program = make_args<PJRT_Program>();
  program.code = text.data();
  program.code_size = text.size();
  program.format = format.data();
  program.format_size = format.size();
  return program;
}

Plugin::Plugin(std::filesystem::path path) : path_(std::move(path)), api_(open_api(path_)) {
  auto args = make_args<PJRT_Plugin_Initialize_Args>();
  check(api_->PJRT_Plugin_Initialize(&args), concat("initialize ", path_.string()));
}

const Plugin& Plugin::load(const std::filesystem::path& path) {
  static std::mutex mutex;
  // Never freed: buffers in static tensors use their plugin while the process exits.
  static auto* const loaded = new std::map<std::filesystem::path, Plugin>();

  const std::lock_guard lock(mutex);
  const auto found = loaded->find(path);
  return (found != loaded->end() ? found : loaded->emplace(path, Plugin(path)).first)->second;
}

void Plugin::check(PJRT_Error* error, std::string_view action) const {
  if (error == nullptr) {
    return;
  }
  auto text = make_args<PJRT_Error_Message_Args>();
  text.error = error;
  api_->PJRT_Error_Message(&text);
  const std::string message(
      std::string_view(text.message, text.message_size).substr(0, kLongestMessage));

  auto code = make_args<PJRT_Error_GetCode_Args>();
  code.error = error;
  succeeded(api_->PJRT_Error_GetCode(&code));
  succeeded(error);

  if (code.code == PJRT_Error_Code_RESOURCE_EXHAUSTED ||
      message.find("Out of memory") != std::string::npos) {
    fail("xla", "cannot ", action, ": the device is out of memory. Use a smaller batch (with ",
         "gradient accumulation), use bf16, or free tensors. The plugin said: ", message);
  }
  fail("xla", "cannot ", action, ": ", message);
}

bool Plugin::succeeded(PJRT_Error* error) const noexcept {
  if (error == nullptr) {
    return true;
  }
  auto args = make_args<PJRT_Error_Destroy_Args>();
  args.error = error;
  api_->PJRT_Error_Destroy(&args);
  return false;
}

void Destroyer::operator()(PJRT_Buffer* buffer) const noexcept {
  auto args = make_args<PJRT_Buffer_Destroy_Args>();
  args.buffer = buffer;
  plugin->succeeded(plugin->api().PJRT_Buffer_Destroy(&args));
}

void Destroyer::operator()(PJRT_Client* client) const noexcept {
  auto args = make_args<PJRT_Client_Destroy_Args>();
  args.client = client;
  plugin->succeeded(plugin->api().PJRT_Client_Destroy(&args));
}

void Destroyer::operator()(PJRT_Event* event) const noexcept {
  auto args = make_args<PJRT_Event_Destroy_Args>();
  args.event = event;
  plugin->succeeded(plugin->api().PJRT_Event_Destroy(&args));
}

void Destroyer::operator()(PJRT_Executable* executable) const noexcept {
  auto args = make_args<PJRT_Executable_Destroy_Args>();
  args.executable = executable;
  plugin->succeeded(plugin->api().PJRT_Executable_Destroy(&args));
}

void Destroyer::operator()(PJRT_LoadedExecutable* executable) const noexcept {
  auto args = make_args<PJRT_LoadedExecutable_Destroy_Args>();
  args.executable = executable;
  plugin->succeeded(plugin->api().PJRT_LoadedExecutable_Destroy(&args));
}

void Destroyer::operator()(PJRT_TopologyDescription* topology) const noexcept {
  auto args = make_args<PJRT_TopologyDescription_Destroy_Args>();
  args.topology = topology;
  plugin->succeeded(plugin->api().PJRT_TopologyDescription_Destroy(&args));
}

}  // namespace firesteel::detail::xla::pjrt

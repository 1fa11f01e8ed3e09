#pragma once

// With FAKE_TPU_SLOW_UPLOADS, no upload ends until the caller waits for it. The process aborts if
// the host's memory has changed by then. The log gets "upload BYTES" and "uploaded BYTES".

#include <cstdio>
#include <string_view>

#include "fake_tpu.h"

namespace fake_tpu {

struct SlowUpload {
  std::string_view memory;
  size_t digest;
};

inline std::map<PJRT_Event*, SlowUpload>& slow_uploads() {
  static auto* const instance = new std::map<PJRT_Event*, SlowUpload>;
  return *instance;
}

inline void slow_down_uploads(PJRT_Api& api) {
  static const auto upload = api.PJRT_Client_BufferFromHostBuffer;
  api.PJRT_Client_BufferFromHostBuffer = [](PJRT_Client_BufferFromHostBuffer_Args* args) {
    const bool is_later =
        args->host_buffer_semantics == PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes;
    args->host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall;
    PJRT_Error* const error = upload(args);
    if (error != nullptr || !is_later) return error;
    const auto size = must(cpu->PJRT_Buffer_OnDeviceSizeInBytes, {.buffer = args->buffer});
    const std::string_view memory(static_cast<const char*>(args->data),
                                  size.on_device_size_in_bytes);
    slow_uploads()[args->done_with_host_buffer] = {memory, std::hash<std::string_view>()(memory)};
    note("upload " + std::to_string(memory.size()));
    return error;
  };
  api.PJRT_Event_IsReady = [](PJRT_Event_IsReady_Args* args) {
    PJRT_Error* const error = cpu->PJRT_Event_IsReady(args);
    args->is_ready &= !slow_uploads().contains(args->event);
    return error;
  };
  api.PJRT_Event_Await = [](PJRT_Event_Await_Args* args) {
    if (const auto ended = slow_uploads().extract(args->event)) {
      const auto& [memory, digest] = ended.mapped();
      if (std::hash<std::string_view>()(memory) != digest) {
        std::fputs("the host's memory changed during an upload\n", stderr);
        std::abort();
      }
      note("uploaded " + std::to_string(memory.size()));
    }
    return cpu->PJRT_Event_Await(args);
  };
}

}  // namespace fake_tpu

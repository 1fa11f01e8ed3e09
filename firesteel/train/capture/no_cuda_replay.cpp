#include "firesteel/train/capture/backends.h"

namespace firesteel::detail::capture {

Recording record_on_cuda(c10::Device /*device*/, at::TensorList /*inputs*/, RecordedBody body,
                         Workspace& /*workspace*/) {
  return {body(), nullptr,
          "Firesteel was built without CUDA graphs, which need a CUDA LibTorch and its headers"};
}

}  // namespace firesteel::detail::capture

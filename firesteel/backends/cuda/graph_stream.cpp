// The one file that calls LibTorch's CUDA graphs.

#include <ATen/ATen.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/version.h>

#include <algorithm>

#include "firesteel/backends/cuda/replayer.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/backend.h"
#include "firesteel/devices/gpus.h"
#include "firesteel/graph/interception.h"

namespace firesteel::detail::cuda {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;
using at::cuda::CUDAGraph;
using c10::cuda::CUDAStream;

// LibTorch's own streams are a ring of 32 that everyone shares, and all that comes to a stream
// during a capture lands in the graph. These are used again, and never destroyed.
std::vector<CUDAStream>& idle_streams() {
  static auto* const streams = new std::vector<CUDAStream>;
  return *streams;
}

CUDAStream take_stream(c10::Device device) {
  const std::scoped_lock lock(capture_mutex());
  const auto idle = std::ranges::find(idle_streams(), device, &CUDAStream::device);
  if (idle != idle_streams().end()) {
    const CUDAStream taken = *idle;
    idle_streams().erase(idle);
    return taken;
  }
  const c10::DeviceGuard on_device(device);
  c10::cuda::getCurrentCUDAStream().unwrap().synchronize();  // Gives this thread its context.
  auto* const made = static_cast<cudaStream_t>(new_driver_stream());
  if (made == nullptr)
    fail("capture", "the driver could not make a stream on ", device, "; set .capture = false");
  return c10::cuda::getStreamFromExternal(made, device.index());
}

// An error here is reported again by the next call of CUDA.
void finish_quietly(c10::Stream stream) {
  try {
    stream.synchronize();
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

// cuBLAS keeps a workspace for each stream, and a graph that is destroyed frees that of its stream
// (pytorch/pytorch#193402). With none before or after a capture, a graph's is part of its pool.
// Other streams keep theirs, which their threads may be using.
void clear_workspaces(CUDAStream stream) {
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 14
  for (at::cuda::WorkspaceMapWithMutex* const workspaces :
       {&at::cuda::cublas_handle_stream_to_workspace(),
        &at::cuda::cublaslt_handle_stream_to_workspace()}) {
    const std::scoped_lock lock(workspaces->mutex);
    std::erase_if(workspaces->map,
                  [&](const auto& entry) { return std::get<1>(entry.first) == stream.stream(); });
  }
#else
  at::cuda::clearCublasWorkspacesForStream(stream.stream());
#endif
}

class SideStreamScope final : public TraceScope {
 public:
  explicit SideStreamScope(CUDAStream stream) : stream_(stream), on_side_(stream) {}
  SideStreamScope(const SideStreamScope&) = delete;
  SideStreamScope& operator=(const SideStreamScope&) = delete;

  ~SideStreamScope() override {
    finish_quietly(stream_);
    clear_workspaces(stream_);
  }

 private:
  CUDAStream stream_;
  c10::StreamGuard on_side_;
};

// An output of the model that the user has kept ties its weights' gradients to the stream of that
// call, which would spoil the capture. LibTorch 2.14 can move them.
template <class Context>
std::vector<at::Tensor> call_on_this_stream(Context& context, graph::TracedBody body) {
  if constexpr (requires { context.overrideStaleCaptureStream(); }) {
    const auto restore = c10::make_scope_exit([&, before = context.overrideStaleCaptureStream()] {
      context.setOverrideStaleCaptureStream(before);
    });
    context.setOverrideStaleCaptureStream(true);
    return body();
  } else {
    return body();
  }
}

// LibTorch refuses the number of a pool whose graphs are all gone, so its graphs own this.
struct PoolMemory {
  c10::MempoolId_t id = at::cuda::graph_pool_handle();
  int64_t bytes = 0;
};

class CudaGraph final : public KernelGraph {
 public:
  CudaGraph(c10::Device device, std::shared_ptr<PoolMemory> pool,
            std::span<const at::Generator> drawn)
      : device_(device), pool_(std::move(pool)), drawn_(drawn.begin(), drawn.end()) {}
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;

  ~CudaGraph() override {
    if (launched_on_) finish_quietly(*launched_on_);
    const std::scoped_lock lock(capture_mutex());
    graph_.reset();
  }

  /// Returns the first error, if any.
  std::exception_ptr capture(graph::TracedBody body) {
    std::exception_ptr error;
    const auto succeeds = [&](const auto& action) {
      try {
        return action(), true;
      } catch (...) {
        if (!error) error = std::current_exception();
        return false;
      }
    };
    if (succeeds([&] { begin(*graph_); })) {
      succeeds([&] { outputs = call_on_this_stream(at::globalContext(), body); });
      succeeds([&] { graph_->capture_end(); });
    }
    if (error) leave_pool();
    return error;
  }

  void launch() override {
    // LibTorch 2.11 refuses to replay with a generator that another thread's capture has.
    std::unique_lock lock(capture_mutex(), std::defer_lock);
    if (!drawn_.empty()) lock.lock();
    graph_->replay();
    launched_on_ = c10::cuda::getCurrentCUDAStream(device_.index());
  }

 private:
  // LibTorch 2.11 must be told the generators, and always takes the default one, from which no
  // thread can then draw. So a graph that does not need that gives it a copy.
  template <class Graph>
  void begin(Graph& graph) const {
    const c10::InferenceMode outside(false);  // It makes tensors that every replay fills.
    at::Generator standard = at::globalContext().defaultGenerator(device_);
    if constexpr (requires { graph.register_generator_state(standard); }) {
      for (const at::Generator& generator : drawn_) graph.register_generator_state(generator);
    }
    const std::scoped_lock lock(standard.mutex());
    const auto give_back = c10::make_scope_exit(
        [&, own = standard.graphsafe_get_state()] { standard.graphsafe_set_state(own); });
    if (std::ranges::count(drawn_, standard) == 0) standard.graphsafe_set_state(standard.clone());
    // Other threads, such as a loader's, may go on using CUDA meanwhile.
    graph.capture_begin(pool_->id, cudaStreamCaptureModeThreadLocal);
  }

  // When the end of a capture fails, LibTorch 2.11 leaves both allocators asking the graph.
  void leave_pool() {
    outputs.clear();
    graph_->reset();
    try {
      allocator::endAllocateToPool(device_.index(), pool_->id);
      allocator::releasePool(device_.index(), pool_->id);
      at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(pool_->id);
      at::getHostAllocator(at::kCUDA)->release_pool(pool_->id);
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): LibTorch has done it.
    }
  }

  c10::Device device_;
  std::shared_ptr<PoolMemory> pool_;
  std::vector<at::Generator> drawn_;
  std::optional<CUDAGraph> graph_{std::in_place};
  std::optional<c10::Stream> launched_on_;
};

// The same memory, which the allocator may now give to the pool's later graphs too.
at::Tensor without_ownership(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return tensor;
  return at::for_blob(tensor.data_ptr(), tensor.sizes())
      .strides(tensor.strides())
      .options(tensor.options())
      .target_device(tensor.device())
      .make_tensor();
}

class CudaGraphStream final : public GraphStream {
 public:
  explicit CudaGraphStream(c10::Device device) : device_(device), stream_(take_stream(device)) {}
  CudaGraphStream(const CudaGraphStream&) = delete;
  CudaGraphStream& operator=(const CudaGraphStream&) = delete;

  ~CudaGraphStream() override {
    const std::scoped_lock lock(capture_mutex());
    idle_streams().push_back(stream_);
  }

  std::unique_ptr<TraceScope> enter() override {
    c10::cuda::getCurrentCUDAStream(device_.index()).unwrap().synchronize();
    return std::make_unique<SideStreamScope>(stream_);
  }

  std::unique_ptr<KernelGraph> capture(GraphPool which, std::span<const at::Generator> drawn,
                                       graph::TracedBody body) override {
    const std::scoped_lock lock(capture_mutex());
    const graph::BackwardOnThisThread here;
    const graph::Untraced
        whole;  // So that a Predictor in the step calls its model, as when traced.
    stream_.unwrap().synchronize();
    clear_workspaces(stream_);
    // The warm-up's memory cannot serve the pool, nor be freed once the capture has begun.
    if (which == GraphPool::steps) allocator::emptyCache();

    std::weak_ptr<PoolMemory>& shared = pools_.at(static_cast<size_t>(which));
    std::shared_ptr<PoolMemory> pool = shared.lock();
    if (!pool) shared = pool = std::make_shared<PoolMemory>();
    const int64_t before = reserved_bytes();
    auto made = std::make_unique<CudaGraph>(device_, pool, drawn);
    const std::exception_ptr error = made->capture(body);
    clear_workspaces(stream_);
    pool->bytes += reserved_bytes() - before;
    if (error) {
      free_generators(drawn);
      std::rethrow_exception(error);
    }
    // CUDA's own allocator, cudaMallocAsync, keeps no pool in which freed memory would stay.
    if (allocator::name() == "native") {
      for (at::Tensor& output : made->outputs) output = without_ownership(output);
    }
    return made;
  }

  bool lacks_room() const override {
    constexpr int64_t kWorthAsking = int64_t{256} << 20U;
    const auto pool = pools_.at(static_cast<size_t>(GraphPool::steps)).lock();
    if (!pool || pool->bytes < kWorthAsking) return false;
    // The pool holds no tensor between launches, so it counts as free.
    const int64_t free = backend_of(device_).memory(device_.index()).free.value_or(0);
    return free - pool->bytes < pool->bytes + pool->bytes / 4;
  }

 private:
  int64_t reserved_bytes() const {
    return allocator::getDeviceStats(device_.index()).reserved_bytes[0].current;
  }

  // On LibTorch 2.11, only a capture that ends well lets them draw again (pytorch/pytorch#171263).
  void free_generators(std::span<const at::Generator> drawn) const {
    if (drawn.empty()) return;
    CudaGraph(device_, std::make_shared<PoolMemory>(), drawn).capture([&] {
      return std::vector{at::ones({1}, device_)};
    });
  }

  c10::Device device_;
  CUDAStream stream_;
  std::array<std::weak_ptr<PoolMemory>, 2> pools_;
};

}  // namespace

std::unique_ptr<Replayer> make_replayer(c10::Device device) {
  device = with_index(device);
  return make_graph_replayer(device, std::make_unique<CudaGraphStream>(device));
}

}  // namespace firesteel::detail::cuda

#include "firesteel/backends/cpu/sequence/random_numbers.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/bernoulli_cpu_dispatch.h>
#include <torch/library.h>

#include <algorithm>

#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/sequence/sequence_kernels.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

using MaybeGenerator = std::optional<at::Generator>;

void draw_with(void (*kernel)(const RandomFill&), RandomFill task, const MaybeGenerator& given) {
  auto* const generator = at::get_generator_or_default<at::CPUGeneratorImpl>(
      given, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(generator->mutex_);
  at::mt19937 engine = generator->engine();
  at::mt19937_data_pod state = engine.data();
  // LibTorch's `left_` is one more than the words that are left.
  Twister twister{.used = Twister::kWords + 1 - state.left_};
  std::ranges::copy(state.state_, twister.words);
  task.twister = &twister;
  kernel(task);
  std::ranges::copy(twister.words, state.state_.begin());
  state.next_ = static_cast<uint32_t>(twister.used);
  state.left_ = static_cast<int>(Twister::kWords + 1 - twister.used);
  engine.set_data(state);
  generator->set_engine(engine);
}

at::Tensor bits_from(const MaybeGenerator& generator, int64_t size, double probability) {
  at::Tensor bits = at::zeros({(size + 7) / 8 + 8}, at::kByte);
  draw_with(kernels()->sequence->draw_mask,
            {nullptr, size, probability, nullptr, bits.mutable_data_ptr<uint8_t>()}, generator);
  return bits;
}

// LibTorch fills a dense tensor in the order of its memory.
bool is_worth_drawing(const at::Tensor& tensor) {
  constexpr int64_t kFewest = 128;
  return TunedScope::active() && kernels() != nullptr && tensor.is_cpu() &&
         tensor.layout() == at::kStrided && !tensor.is_nested() &&
         (is_plain_float(tensor) || tensor.scalar_type() == at::kBool) &&
         tensor.numel() >= kFewest && tensor.is_non_overlapping_and_dense();
}

at::Tensor& tuned_bernoulli(c10::DispatchKeySet keys, at::Tensor& self, double probability,
                            MaybeGenerator generator) {
  if (!is_worth_drawing(self) || !(probability >= 0 && probability <= 1) || !can_draw_masks()) {
    return at::_ops::bernoulli__float::redispatch(keys & kBackends, self, probability,
                                                  std::move(generator));
  }
  const int64_t size = self.numel();
  if (self.is_floating_point()) {
    draw_with(kernels()->sequence->draw_mask,
              {nullptr, size, probability, self.mutable_data_ptr<float>()}, generator);
    return self;
  }
  const at::Tensor drawn = bits_from(generator, size, probability);
  const auto* const bits = drawn.const_data_ptr<uint8_t>();
  bool* const out = self.mutable_data_ptr<bool>();
  for (int64_t i = 0; i < size; ++i) out[i] = (bits[i / 8] >> i % 8 & 1) != 0;
  return self;
}

// In any other range, the rounding depends on how LibTorch was compiled.
at::Tensor& tuned_uniform(c10::DispatchKeySet keys, at::Tensor& self, double from, double to,
                          MaybeGenerator generator) {
  if (!is_worth_drawing(self) || !self.is_floating_point() || from != 0 || to != 1) {
    return at::_ops::uniform_::redispatch(keys & kBackends, self, from, to, std::move(generator));
  }
  draw_with(kernels()->sequence->draw_uniform,
            {nullptr, self.numel(), 0, self.mutable_data_ptr<float>()}, generator);
  return self;
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  library.impl("bernoulli_.float", TORCH_FN(tuned_bernoulli));
  library.impl("uniform_", TORCH_FN(tuned_uniform));
}

}  // namespace

// Some builds of LibTorch take their masks from a generator of MKL's.
bool can_draw_masks() {
  static const bool agrees = [] {
    if (kernels() == nullptr) return false;
    constexpr int64_t kSize = 256;
    std::array<float, kSize> ours{};
    draw_with(kernels()->sequence->draw_mask, {nullptr, kSize, 0.5, ours.data()},
              at::detail::createCPUGenerator());
    // No tracer is to see this.
    const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                                 c10::default_excluded_set);
    at::Tensor theirs = at::detail::empty_cpu({kSize}, at::kFloat);
    at::cpu::bernoulli_(theirs, 0.5, at::detail::createCPUGenerator());
    return std::equal(ours.begin(), ours.end(), theirs.const_data_ptr<float>());
  }();
  return agrees;
}

at::Tensor draw_mask_bits(int64_t size, double probability) {
  return bits_from(std::nullopt, size, probability);
}

}  // namespace firesteel::detail::cpu

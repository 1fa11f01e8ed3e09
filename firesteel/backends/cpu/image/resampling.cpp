// Upsampling and average pooling, and their gradients, as tuned operators and in a replay.

#include <ATen/EmptyTensor.h>
#include <ATen/native/UpSample.h>
#include <torch/library.h>

#include <numeric>

#include "firesteel/backends/cpu/image/launcher.h"
#include "firesteel/backends/cpu/tuned_scope.h"

namespace firesteel::detail::cpu {
namespace {

/// Along one axis, the terms of each output. With no outputs, the kernel declines.
struct AxisTerms {
  int64_t in = 0;
  std::vector<int32_t> starts{0};
  std::vector<Resampling::Term> terms;

  int64_t out() const { return std::ssize(starts) - 1; }
  void add(int64_t source, float factor) {
    terms.push_back({static_cast<int32_t>(source), factor});
  }
  void add_mean(int64_t begin, int64_t end, int64_t divisor) {
    for (int64_t i = begin; i < end; ++i) add(i, 1 / static_cast<float>(divisor));
  }
  void end_output() { starts.push_back(static_cast<int32_t>(terms.size())); }
  Resampling::Axis axis() const { return {in, out(), starts.data(), terms.data()}; }

  AxisTerms transposed() const {
    AxisTerms result{out(), std::vector<int32_t>(in + 1), terms};
    for (const Resampling::Term& term : terms) ++result.starts[term.source + 1];
    std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
    std::vector<int32_t> next = result.starts;
    for (int32_t i = 0; i < out(); ++i) {
      for (int32_t j = starts[i]; j < starts[i + 1]; ++j) {
        result.terms[next[terms[j].source]++] = {i, terms[j].factor};
      }
    }
    return result;
  }
};

using NamedArguments = c10::function_ref<const c10::IValue&(std::string_view)>;
using TermsOfAxis = AxisTerms (*)(NamedArguments, int axis, int64_t in);

// -1 if it is not a list of two, or of one where that may stand for both.
int64_t number_for(const c10::IValue& list, int axis, bool may_repeat = false) {
  if (!list.isIntList()) return -1;
  const c10::DimVector numbers = list.toDimVector();
  if (numbers.size() != 2 && (numbers.size() != 1 || !may_repeat)) return -1;
  const int64_t number = axis == 0 ? numbers.front() : numbers.back();
  return number < 1 << 20 ? number : -1;
}

// LibTorch's kernels disagree with each other about a scale that a size does not follow exactly.
bool is_ambiguous(int64_t in, int64_t out, std::optional<double> scale) {
  return scale && (out == in || out == 2 * in) &&
         *scale * static_cast<double>(in) != static_cast<double>(out);
}

AxisTerms upsampling_terms(NamedArguments arguments, int axis, int64_t in) {
  const int64_t out = number_for(arguments("output_size"), axis);
  const auto scale = arguments(axis == 0 ? "scales_h" : "scales_w").toOptional<double>();
  const auto aligns = arguments("align_corners").toOptional<bool>();  // Only bilinear has it.
  AxisTerms result{in};
  if (is_ambiguous(in, out, scale)) return result;
  for (int64_t i = 0; i < out; ++i, result.end_output()) {
    if (!aligns) {
      result.add(at::native::nearest_idx(i, in, out, scale), 1);
      continue;
    }
    std::array<int64_t, 2> sources{};
    std::array<float, 2> factors{};
    at::native::compute_source_index_and_lambda(
        sources[0], sources[1], factors[0], factors[1],
        at::native::area_pixel_compute_scale<float>(in, out, *aligns, scale), i, in, out, *aligns);
    for (const int j : {0, 1}) result.add(sources[j], factors[j]);
  }
  return result;
}

AxisTerms average_terms(NamedArguments arguments, int axis, int64_t in) {
  const int64_t size = number_for(arguments("kernel_size"), axis, true);
  const int64_t stride =
      arguments("stride").toIntList().empty() ? size : number_for(arguments("stride"), axis, true);
  const int64_t padding = number_for(arguments("padding"), axis, true);
  AxisTerms result{in};
  if (size < 1 || stride < 1 || padding < 0 || padding > size / 2 || in + 2 * padding < size ||
      !arguments("divisor_override").isNone()) {
    return result;
  }
  const int64_t last = in + padding - size + (arguments("ceil_mode").toBool() ? stride - 1 : 0);
  const bool counts_padding = arguments("count_include_pad").toBool();
  for (int64_t first = -padding; first <= last && first < in;
       first += stride, result.end_output()) {
    const int64_t begin = std::max<int64_t>(first, 0);
    const int64_t end = std::min(first + size, in);
    result.add_mean(begin, end,
                    counts_padding ? std::min(size, in + padding - first) : end - begin);
  }
  return result;
}

AxisTerms adaptive_terms(NamedArguments arguments, int axis, int64_t in) {
  const c10::IValue& gradient = arguments("grad_output");
  const int64_t out = gradient.isTensor() ? gradient.toTensor().size(2 + axis)
                                          : number_for(arguments("output_size"), axis);
  AxisTerms result{in};
  for (int64_t i = 0; i < out; ++i, result.end_output()) {
    const int64_t begin = i * in / out;
    const int64_t end = ((i + 1) * in + out - 1) / out;
    result.add_mean(begin, end, end - begin);
  }
  return result;
}

/// The kernel's task, with the tables that it points to.
struct ResamplingPlan {
  at::Tensor source;
  std::array<int64_t, 4> sizes;  ///< Of the result.
  at::MemoryFormat format;
  std::array<AxisTerms, 2> axes;
  Images in;
  Images out;
};

// Empty where LibTorch would refuse the arguments.
std::optional<ResamplingPlan> plan_resampling(TermsOfAxis terms_of, NamedArguments arguments) {
  const bool is_backward = arguments("grad_output").isTensor();
  const at::Tensor& source = arguments(is_backward ? "grad_output" : "self").toTensor();
  const at::Tensor& model = arguments("self").isTensor() ? arguments("self").toTensor() : source;
  if (!suits_image_kernels(source) || !is_plain_float(model) || source.dim() != 4)
    return std::nullopt;
  const c10::IValue& given = arguments("input_size");
  const c10::DimVector in = given.isNone() ? c10::DimVector(model.sizes()) : given.toDimVector();
  if (in.size() != 4 || in[0] != source.size(0) || in[1] != source.size(1)) return std::nullopt;
  ResamplingPlan plan{source, {in[0], in[1]}, model.suggest_memory_format()};
  for (const int axis : {0, 1}) {
    if (in[2 + axis] < 1 || in[2 + axis] >= 1 << 20) return std::nullopt;
    AxisTerms terms = terms_of(arguments, axis, in[2 + axis]);
    if (terms.out() < 1 || (is_backward && terms.out() != source.size(2 + axis)))
      return std::nullopt;
    plan.axes[axis] = is_backward ? terms.transposed() : std::move(terms);
    plan.sizes[2 + axis] = plan.axes[axis].out();
  }
  return plan;
}

void run_resampling(const ResamplingPlan& plan) {
  kernels()->image->resample(
      {plan.sizes[0], plan.sizes[1], plan.axes[0].axis(), plan.axes[1].axis(), plan.in, plan.out});
}

void launch_resampling(const ImageLauncher& launcher, ResamplingPlan plan,
                       const at::Tensor& result) {
  const at::Tensor source = launcher.addressable(plan.source);
  plan.in = images_of(source).value();
  plan.out = images_of(result).value();
  launcher.launch(run_resampling, std::move(plan), [&](ResamplingPlan& kept) {
    launcher.read(kept.in.data, source);
    launcher.write(kept.out.data, result);
  });
}

template <TermsOfAxis kTerms>
bool lower_resampling(Lowering& lowering, const Call& call) {
  auto plan = plan_resampling(
      kTerms, [&](std::string_view name) -> const c10::IValue& { return call[name]; });
  if (plan) launch_resampling(ImageLauncher(lowering), std::move(*plan), call.results[0]);
  return plan.has_value();
}

template <TermsOfAxis kTerms>
void tuned_resampling(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                      torch::jit::Stack* stack) {
  if (TunedScope::active() && kernels() != nullptr) {
    const size_t count = op.schema().arguments().size();
    const auto named = [&](std::string_view name) -> const c10::IValue& {
      return graph::argument_named(name, op, torch::jit::last(*stack, count));
    };
    if (auto plan = plan_resampling(kTerms, named)) {
      at::Tensor result = at::detail::empty_cpu(plan->sizes, at::kFloat, false, plan->format);
      launch_resampling({}, std::move(*plan), result);
      torch::jit::drop(*stack, count);
      return torch::jit::push(*stack, std::move(result));
    }
  }
  op.redispatchBoxed(keys & kBackends, stack);
}

template <class F>
void for_each_resampling(const F& visit) {
  for (const std::string suffix : {"", "_backward"}) {
    visit.template operator()<upsampling_terms>("upsample_nearest2d" + suffix);
    visit.template operator()<upsampling_terms>("upsample_bilinear2d" + suffix);
    visit.template operator()<average_terms>("avg_pool2d" + suffix);
    visit.template operator()<adaptive_terms>("_adaptive_avg_pool2d" + suffix);
  }
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, library) {
  for_each_resampling([&]<TermsOfAxis kTerms>(const std::string& name) {
    library.impl(name.c_str(),
                 torch::CppFunction::makeFromBoxedFunction<&tuned_resampling<kTerms>>());
  });
}

}  // namespace

void add_resampling_rules(Rules& rules) {
  for_each_resampling(
      [&]<TermsOfAxis kTerms>(const std::string& name) { rules[name] = lower_resampling<kTerms>; });
}

}  // namespace firesteel::detail::cpu

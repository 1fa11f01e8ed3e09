#include "firesteel/backends/xla/aten/kernel.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "firesteel/backends/xla/aten/draft.h"
#include "firesteel/backends/xla/aten/fallback.h"
#include "firesteel/backends/xla/aten/step_ends.h"
#include "firesteel/backends/xla/aten/storage.h"

namespace firesteel::detail::xla {
namespace {

using at::Tensor;
using c10::IValue;

// Nodes point to their operator's name, and may outlive its kernel.
const char* lasting(std::string name) {
  static auto* const names = new std::deque<std::string>;
  return names->emplace_back(std::move(name)).c_str();
}

bool is_computable(ScalarType dtype) {
  return dtype <= c10::kDouble || dtype == c10::kBool || dtype == c10::kBFloat16;
}

// An elementwise result is laid out as its operands are, by TensorIterator's rule. It costs the
// device nothing, and it decides whether a later `reshape` is a view.
std::optional<Shape> strides_like(c10::ArrayRef<IValue> arguments, IntArrayRef shape) {
  const auto is_strided = [](const IValue& value) {
    return value.isTensor() && value.toTensor().defined() && !value.toTensor().is_contiguous();
  };
  if (std::ranges::none_of(arguments, is_strided)) return std::nullopt;
  const int64_t rank = std::ssize(shape);
  const auto compare = [&](int64_t a, int64_t b) {
    for (const IValue& value : arguments) {
      if (!value.isTensor() || !value.toTensor().defined()) continue;
      const Tensor& tensor = value.toTensor();
      const auto stride = [&](int64_t dim) -> int64_t {
        const int64_t own = dim - rank + tensor.dim();
        return own < 0 || tensor.size(own) != shape[dim] ? 0 : tensor.stride(own);
      };
      if (stride(a) == 0 || stride(b) == 0) continue;
      if (stride(a) != stride(b)) return stride(a) < stride(b) ? -1 : 1;
      if (shape[a] > shape[b]) return 1;
    }
    return 0;
  };
  Shape fastest_first = dim_range(0, rank);
  std::ranges::reverse(fastest_first);
  for (int64_t i = 1; i < rank; ++i) {
    for (int64_t moving = i, other = i - 1; other >= 0; --other) {
      const int order = compare(fastest_first[other], fastest_first[moving]);
      if (order < 0) break;
      if (order > 0) std::swap(fastest_first[other], fastest_first[std::exchange(moving, other)]);
    }
  }
  Shape strides(rank);
  int64_t extent = 1;
  for (const int64_t dim : fastest_first) {
    strides[dim] = std::exchange(extent, extent * std::max<int64_t>(shape[dim], 1));
  }
  return strides;
}

// As LibTorch's CPU kernels lay them out. Its tag `pointwise` says so for all but these.
ResultLayout layout_of(const c10::FunctionSchema& schema, bool is_pointwise) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, std::string_view(schema.name()).substr(strlen("aten::"))) > 0;
  };
  if (is_one_of({"flip", "index_fill", "index_put", "put", "sort"})) return ResultLayout::like_self;
  if (is_one_of({"masked_fill"}) || (is_one_of({"pow"}) && schema.overload_name() == "Scalar")) {
    return ResultLayout::contiguous;
  }
  const bool is_elementwise =
      is_pointwise || is_one_of({"_prelu_kernel", "binary_cross_entropy", "floor_divide",
                                 "hardswish", "huber_loss", "mse_loss", "smooth_l1_loss"});
  return is_elementwise ? ResultLayout::like_operands : ResultLayout::contiguous;
}

}  // namespace

LoweredKernel::LoweredKernel(OperatorLowering lowering, const c10::OperatorHandle& form,
                             bool is_pointwise)
    : lowering_(std::move(lowering)),
      name_(lasting(c10::toString(form.operator_name()))),
      is_pointwise_(is_pointwise),
      layout_(layout_of(form.schema(), is_pointwise)),
      takes_complex_(std::string_view(name_).starts_with("aten::_fft_")),
      fills_(form.schema().arguments().size() == 1 ||
             std::string_view(name_).starts_with("aten::fill_")) {
  const auto& arguments = form.schema().arguments();
  for (const c10::Argument& result : form.schema().returns()) {
    if (!is_written(result)) continue;
    const auto target = std::ranges::find_if(arguments, [&](const c10::Argument& argument) {
      return is_written(argument) && *argument.alias_info() == *result.alias_info();
    });
    targets_.push_back(target - arguments.begin());
    is_out_ = target->is_out();
  }
}

c10::DeviceIndex LoweredKernel::check_arguments(Arguments arguments,
                                                const c10::FunctionSchema& schema) const {
  std::optional<c10::Device> device;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& declared = schema.arguments()[i];
    if (arguments[i].isDevice()) device = arguments[i].toDevice();
    const bool is_index_list = arguments[i].isList() && declared.name() == "indices";
    for_each_tensor(arguments[i], [&](const Tensor& tensor) {
      if (tensor.is_cpu() && (tensor.dim() == 0 || is_index_list) && !is_written(declared)) return;
      device = device.value_or(tensor.device());
      TORCH_CHECK(tensor.device() == *device, "Expected all tensors to be on the same device, but ",
                  name_, " got ", *device, " and, in '", declared.name(), "', ", tensor.device());
    });
  }
  // The Fourier transforms alone take complex tensors, and check their dtypes themselves.
  if (takes_complex_) return checked_index(device);
  for (const IValue& argument : arguments) {
    require(!argument.isComplexDouble(), "real numbers");
    for_each_tensor(argument, [](const Tensor& tensor) {
      require(is_computable(tensor.scalar_type()), "bool, integer or floating tensors");
    });
  }
  return checked_index(device);
}

void LoweredKernel::check_target(size_t target, const Lazy& result, Arguments arguments) const {
  const Tensor& tensor = arguments[target].toTensor();
  require(is_pointwise_ ? c10::canCast(result.dtype(), tensor.scalar_type())
                        : result.dtype() == tensor.scalar_type(),
          "an output of the result's dtype");
  for (size_t i = 0; is_out_ && !is_pointwise_ && i < targets_.front(); ++i) {
    for_each_tensor(arguments[i], [&](const Tensor& other) {
      require(!other.is_alias_of(tensor) ||
                  at::get_overlap_status(tensor, other) == at::MemOverlapStatus::No,
              "an output apart from its inputs");
    });
  }
  // Filling writes one value, so PyTorch lets it write an element twice.
  require(fills_ || at::has_internal_overlap(tensor) != at::MemOverlap::Yes,
          "an output that does not overlap itself");
  if (tensor.sizes() != result.shape()) {
    require(is_out_, "a result of the shape that it replaces");
    return;
  }
  for (const IValue& argument : arguments) {
    for_each_tensor(argument, [&](const Tensor& other) {
      require(!other.is_alias_of(tensor) ||
                  at::get_overlap_status(tensor, other) != at::MemOverlapStatus::Partial,
              "an output that does not overlap a part of an input");
    });
  }
}

LoweredKernel::Results LoweredKernel::record(Arguments arguments, const c10::FunctionSchema& schema,
                                             c10::DeviceIndex device) const {
  LoweringEffects effects{.device = device};
  xla_thread().effects = &effects;
  const auto forget = c10::make_scope_exit([] { xla_thread().effects = nullptr; });
  xla_thread().source = name_;
  const Lazies values = lowering_.lower(arguments);
  for (size_t i = 0; i < targets_.size(); ++i) {
    require(values.at(i).defined(), "every output to be wanted");
    check_target(targets_[i], values[i], arguments);
  }

  for (const auto& [bad, wanted] : effects.checks) add_check(device, bad, name_, wanted);
  for (const auto& [tensor, value] : effects.writes) write(tensor, value);
  const auto fresh = [&](const Lazy& value) {
    if (!value.defined()) return Tensor();
    const Arguments models = layout_ == ResultLayout::like_self ? arguments.slice(0, 1) : arguments;
    const auto strides =
        layout_ == ResultLayout::contiguous ? std::nullopt : strides_like(models, value.shape());
    Tensor tensor = new_tensor(device, value.dtype(), value.shape(),
                               strides ? std::optional<IntArrayRef>(*strides) : std::nullopt);
    write(tensor, value);
    return tensor;
  };
  Results results;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Tensor& target = arguments[targets_[i]].toTensor();
    if (at::native::resize_output_check(target, values[i].shape())) {
      set_geometry(target, values[i].shape(), std::nullopt, target.storage_offset());
    }
    write(target, values[i].to(target.scalar_type()));
    results.emplace_back(target);
  }
  for (size_t i = targets_.size(); i < schema.returns().size(); ++i) {
    results.emplace_back(fresh(values.at(i)));
  }
  return results;
}

void LoweredKernel::operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                               torch::jit::Stack* stack) const {
  const c10::FunctionSchema& schema = op.schema();
  const Arguments arguments = torch::jit::last(*stack, schema.arguments().size());
  Results results;
  try {
    const c10::DeviceIndex device = check_arguments(arguments, schema);
    const GraphLock lock(graph_mutex());
    PendingGraph& graph = PendingGraph::of(device);
    if (may_begin_step(graph)) {
      for (const IValue& argument : arguments) {
        for_each_tensor(argument, [&](const Tensor& tensor) { end_step_before(graph, tensor); });
      }
    }
    results = record(arguments, schema, device);
    graph.bound();
  } catch (const Unsupported& declined) {
    return fall_back(op, *stack, declined.what());
  }
  torch::jit::drop(*stack, arguments.size());
  for (IValue& result : results) stack->push_back(std::move(result));
}

}  // namespace firesteel::detail::xla

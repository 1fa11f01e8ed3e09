#include "firesteel/backends/cpu/image/convolution.h"

namespace firesteel::detail::cpu {
namespace {

// Empty where LibTorch would refuse the arguments.
std::optional<Window::Axis> axis_of(const ConvolutionCall& call, size_t i) {
  const auto of = [&](at::IntArrayRef list) {
    const bool fits = list.size() == 1 || std::cmp_equal(list.size() + 2, call.input.dim());
    const int64_t value = fits ? list[list.size() == 1 ? 0 : i] : -1;
    return value < 1 << 15 ? value : -1;
  };
  const int64_t given = call.input.sizes()[2 + i];
  const int64_t extra = of(call.output_padding);
  Window::Axis axis{given,
                    given,
                    call.weight.sizes()[2 + i],
                    of(call.stride),
                    of(call.padding),
                    of(call.dilation)};
  if (axis.stride < 1 || axis.padding < 0 || axis.dilation < 1 || extra < 0 ||
      extra >= (call.is_transposed ? axis.stride : 1)) {
    return std::nullopt;
  }
  const int64_t shrinkage = (axis.size - 1) * axis.dilation + 1 - 2 * axis.padding;
  if (call.is_transposed) {
    axis.in = (given - 1) * axis.stride + shrinkage + extra;
  } else {
    axis.out = given < shrinkage ? 0 : (given - shrinkage) / axis.stride + 1;
  }
  return axis.in > 0 && axis.out > 0 ? std::optional(axis) : std::nullopt;
}

bool beats_one_dnn(const Convolution& task) {
  // oneDNN leaves out the taps that lie in the padding.
  const auto is_mostly_padding = [](const Window::Axis& axis) {
    return axis.dilation > 1 && 3 * axis.padding > axis.in;
  };
  if (is_mostly_padding(task.window.y) && is_mostly_padding(task.window.x)) return false;
  // Narrow groups fill too little of a vector, unless the convolution is depthwise.
  const int64_t channels = task.window.channels;
  return task.groups == 1 || std::min(channels, task.filters) >= 16 * task.groups ||
         std::max(channels, task.filters) == task.groups;
}

// The sizes of the task, if the kernels take it. For a transposed call, its `out` is the input.
std::optional<Convolution> convolution_of(const ConvolutionCall& call) {
  const at::Tensor& input = call.input;
  const at::Tensor& weight = call.weight;
  if (!suits_image_kernels(input) || !suits_image_kernels(weight) || input.dim() != weight.dim() ||
      input.dim() < 3 || input.dim() > 4 || call.groups < 1 || weight.size(0) % call.groups != 0) {
    return std::nullopt;
  }
  const auto y = axis_of(call, 0);
  const auto x = input.dim() == 4 ? axis_of(call, 1) : Window::Axis{1, 1, 1, 1, 0};
  if (!y || !x) return std::nullopt;
  const Convolution task{
      {input.size(0), weight.size(1) * call.groups, *y, *x}, weight.size(0), call.groups};
  const double most_elements =
      static_cast<double>(input.size(0)) * static_cast<double>(y->in + 2 * y->padding + 4) *
      static_cast<double>(x->in + 2 * x->padding + 4) *
      static_cast<double>(std::max(task.window.channels, task.filters) + 16);
  if (input.size(1) != (call.is_transposed ? task.filters : task.window.channels) ||
      most_elements > INT32_MAX) {
    return std::nullopt;
  }
  return task;
}

struct ConvolutionTensors {
  const at::Tensor& in;
  const at::Tensor& out;
  const at::Tensor& weight;
  const at::Tensor& bias;
};

enum class WrittenOperand : uint8_t { in, out, weight };

void launch_convolution(const ImageLauncher& launcher, Convolution task, WrittenOperand written,
                        const ConvolutionTensors& tensors, bool is_swapped = false) {
  task.in = images_of(tensors.in, is_swapped).value();
  task.out = images_of(tensors.out, is_swapped).value();
  if (tensors.weight.defined()) {
    const Images weight = images_of(tensors.weight, is_swapped).value();
    task.weight = {nullptr, weight.image_stride * (task.filters / task.groups), weight.image_stride,
                   weight.channel_stride, weight.pixel_stride};
  }
  const ImageKernels& image = *kernels()->image;
  const auto kernel = written == WrittenOperand::out  ? image.convolve
                      : written == WrittenOperand::in ? image.convolve_transposed
                                                      : image.find_weight_gradient;
  launcher.launch(kernel, task, [&](Convolution& kept) {
    const auto bind = [&](float*& pointer, const at::Tensor& tensor, WrittenOperand part) {
      part == written ? launcher.write(pointer, tensor) : launcher.read(pointer, tensor);
    };
    bind(kept.in.data, tensors.in, WrittenOperand::in);
    bind(kept.out.data, tensors.out, WrittenOperand::out);
    bind(kept.weight.data, tensors.weight, WrittenOperand::weight);
    bind(kept.bias, tensors.bias, WrittenOperand::weight);
  });
}

// In a double backward pass, LibTorch finds a weight's gradient with a convolution whose window is
// a whole image, and in which the images and the channels have changed places.
bool is_weight_gradient(const ConvolutionCall& call, const Convolution& task,
                        const at::Tensor& bias) {
  const Window& window = task.window;
  return !call.is_transposed && call.groups == 1 && !bias.defined() &&
         window.y.size * window.x.size > window.y.out * window.x.out &&
         call.input.stride(1) >= call.input.stride(0) && images_of(call.input, true) &&
         images_of(call.weight, true);
}

Convolution as_weight_gradient(const Convolution& task) {
  const auto swapped = [](const Window::Axis& axis) {
    return Window::Axis{axis.in, axis.size, axis.out, axis.dilation, axis.padding, axis.stride};
  };
  const Window& window = task.window;
  return {{window.channels, window.images, swapped(window.y), swapped(window.x)}, task.filters, 1};
}

bool lower_convolution(Lowering& lowering, const Call& node) {
  const auto list = [&](const char* name) { return node[name].toIntVector(); };
  const std::array tensors{node.tensor("input"), node.tensor("weight")};
  const std::array lists{list("stride"), list("padding"), list("dilation"), list("output_padding")};
  const ConvolutionCall call{tensors[0], tensors[1],
                             lists[0],   lists[1],
                             lists[2],   node["transposed"].toBool(),
                             lists[3],   node["groups"].toInt()};
  const at::Tensor gradient = node.tensor("grad_output");
  const at::Tensor bias = node.tensor("bias");
  const auto task = gradient.defined() ? backward_task(call, gradient) : forward_task(call, bias);
  if (!task) return false;
  const ImageLauncher launcher(lowering);
  gradient.defined() ? launch_backward(launcher, call, *task, gradient, node.results)
                     : launch_forward(launcher, call, *task, bias, node.results[0]);
  return true;
}

}  // namespace

c10::DimVector result_sizes(const ConvolutionCall& call, const Convolution& task) {
  const Window& window = task.window;
  c10::DimVector sizes =
      call.is_transposed ? c10::DimVector{window.images, window.channels, window.y.in, window.x.in}
                         : c10::DimVector{window.images, task.filters, window.y.out, window.x.out};
  sizes.resize(call.input.dim());
  return sizes;
}

std::optional<Convolution> forward_task(const ConvolutionCall& call, const at::Tensor& bias) {
  const auto task = convolution_of(call);
  if (!task || !are_laid_out({bias})) return std::nullopt;
  const int64_t channels = call.is_transposed ? task->window.channels : task->filters;
  if (bias.defined() && bias.sizes() != at::IntArrayRef{channels}) return std::nullopt;
  const bool is_swapped = is_weight_gradient(call, *task, bias);
  return beats_one_dnn(is_swapped ? as_weight_gradient(*task) : *task) ? task : std::nullopt;
}

void launch_forward(const ImageLauncher& launcher, const ConvolutionCall& call, Convolution task,
                    const at::Tensor& bias, at::Tensor result) {
  if (is_weight_gradient(call, task, bias)) {
    return launch_convolution(launcher, as_weight_gradient(task), WrittenOperand::weight,
                              {call.input, call.weight, result, bias}, true);
  }
  const at::Tensor input = launcher.addressable(call.input);
  const at::Tensor weight = launcher.addressable(call.weight);
  // The ReLU's result may be a view with other sizes, which only lends its memory.
  const at::Tensor shaped = result;
  task.relu = launcher.absorb_relu(result);
  if (task.relu) {
    result = graph::TensorType{at::kFloat, c10::DimVector(shaped.sizes()),
                               c10::DimVector(shaped.strides()), result.storage_offset()}
                 .over(result.storage());
  }
  call.is_transposed
      ? launch_convolution(launcher, task, WrittenOperand::in, {result, input, weight, bias})
      : launch_convolution(launcher, task, WrittenOperand::out, {input, result, weight, bias});
}

std::optional<Convolution> backward_task(const ConvolutionCall& call, const at::Tensor& gradient) {
  const auto task = convolution_of(call);
  const bool fits = task && suits_image_kernels(gradient) &&
                    gradient.sizes() == at::IntArrayRef(result_sizes(call, *task));
  return fits && beats_one_dnn(*task) ? task : std::nullopt;
}

void launch_backward(const ImageLauncher& launcher, const ConvolutionCall& call,
                     const Convolution& task, const at::Tensor& given_gradient,
                     at::TensorList results) {
  const at::Tensor none;
  const at::Tensor gradient = launcher.addressable(given_gradient);
  const bool has_own_bias = results[2].defined() && (call.is_transposed || !results[1].defined());
  if (has_own_bias) {
    const auto each = [&](const Window::Axis& axis) {
      const int64_t size = call.is_transposed ? axis.in : axis.out;
      return Window::Axis{size, size, 1, 1, 0};
    };
    launch_convolution(
        launcher,
        {{task.window.images, 1, each(task.window.y), each(task.window.x)}, gradient.size(1), 1},
        WrittenOperand::weight, {gradient, gradient, none, results[2]});
  }
  if (results[1].defined()) {
    const at::Tensor input = launcher.addressable(call.input);
    launch_convolution(
        launcher, task, WrittenOperand::weight,
        {call.is_transposed ? gradient : input, call.is_transposed ? input : gradient, results[1],
         has_own_bias ? none : results[2]});
  }
  if (results[0].defined()) {
    const at::Tensor weight = launcher.addressable(call.weight);
    call.is_transposed ? launch_convolution(launcher, task, WrittenOperand::out,
                                            {gradient, results[0], weight, none})
                       : launch_convolution(launcher, task, WrittenOperand::in,
                                            {results[0], gradient, weight, none});
  }
}

void add_convolution_rules(Rules& rules) {
  rules["convolution"] = rules["convolution_backward"] = lower_convolution;
}

}  // namespace firesteel::detail::cpu

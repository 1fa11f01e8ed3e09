#include "firesteel/logging/log_handlers.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/devices/backend.h"
#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/optim/clip.h"
#include "firesteel/optim/open_window.h"

namespace firesteel {
namespace {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

std::vector<at::Tensor> tensors_of(const NamedTensors& named) {
  std::vector<at::Tensor> tensors;
  std::ranges::transform(named, std::back_inserter(tensors), &NamedTensors::value_type::second);
  return tensors;
}

/// The parameters of a model that a whitelist names.
class ChosenParameters {
 public:
  ChosenParameters(std::string_view where, const detail::LoggedModel& model,
                   std::vector<std::string> whitelist)
      : model_(model.view), whitelist_(std::move(whitelist)) {
    const std::vector<std::string> names = model_.named_parameters().keys();
    if (names.empty()) detail::fail(where, "expected a module with parameters, got none");
    for (const std::string& stem : whitelist_) {
      if (std::ranges::none_of(names, [&](const auto& name) { return is_under(name, stem); })) {
        detail::fail(where, "expected the name of a parameter or module, such as '", names.front(),
                     "', got '", stem, "'");
      }
    }
  }

  NamedTensors get() const {
    NamedTensors chosen;
    for (const auto& item : model_.named_parameters()) {
      const auto names_it = [&](const std::string& stem) { return is_under(item.key(), stem); };
      if (whitelist_.empty() || std::ranges::any_of(whitelist_, names_it)) {
        chosen.push_back(item.pair());
      }
    }
    return chosen;
  }

  /// Those that have a gradient. It gives none in the middle of an accumulation window.
  NamedTensors with_whole_gradients() const {
    NamedTensors chosen = get();
    std::erase_if(chosen, [](const auto& item) { return !item.second.grad().defined(); });
    return detail::OpenWindow::holds_any(tensors_of(chosen)) ? NamedTensors() : chosen;
  }

 private:
  static bool is_under(const std::string& name, const std::string& stem) {
    return name == stem || name.starts_with(stem + '.');
  }

  detail::ModelView model_;
  std::vector<std::string> whitelist_;
};

enum class Of : uint8_t { weights, grads };
enum class As : uint8_t { norm, histogram };

at::Tensor norm_of(const at::Tensor& tensor) {
  const at::Tensor values = tensor.is_sparse() ? tensor.coalesce().values() : tensor;
  return at::linalg_vector_norm(
      at::isReducedFloatingType(values.scalar_type()) ? values.to(at::kFloat) : values);
}

LogHandler each_parameter(std::string_view where, const detail::LoggedModel& model,
                          const ParameterLogOptions& options, Of of, As as) {
  const std::string prefix = detail::join_names(
      options.tag,
      detail::concat(of == Of::weights ? "weights" : "grads", as == As::norm ? "_norm" : ""));
  return [=, parameters = ChosenParameters(where, model, options.whitelist)](const EngineBase&,
                                                                             Logger& logger) {
    for (const auto& [name, parameter] :
         of == Of::weights ? parameters.get() : parameters.with_whole_gradients()) {
      const at::Tensor& tensor = of == Of::weights ? parameter : parameter.grad();
      if (!tensor.defined()) continue;
      const at::NoGradGuard no_grad;
      const std::string key = detail::join_names(prefix, name);
      as == As::norm ? logger.log(key, norm_of(tensor)) : logger.log_histogram(key, tensor);
    }
  };
}

LogHandler whole_norm(const detail::LoggedModel& model, const ParameterLogOptions& options) {
  return [name = detail::join_names(options.tag, "grad_norm"),
          parameters = ChosenParameters("GradNormHandler", model, options.whitelist)](
             const EngineBase&, Logger& logger) {
    const std::vector<at::Tensor> with_grad = tensors_of(parameters.with_whole_gradients());
    if (!with_grad.empty()) logger.log(name, grad_norm(with_grad));
  };
}

std::vector<c10::Device> cores_beside(c10::Device device) {
  require_device(device);
  return detail::backend_of(device).reported_with(device);
}

}  // namespace

DeviceMemoryHandler::DeviceMemoryHandler(c10::Device device)
    : NamedLogHandler([cores = cores_beside(device)](const EngineBase&, Logger& logger) {
        for (const c10::Device core : cores) {
          const MemoryInfo memory = memory_info(core);
          for (const auto& [figure, bytes] :
               {std::pair("used", memory.used), std::pair("free", memory.free),
                std::pair("total", memory.total), std::pair("peak", memory.peak)}) {
            if (bytes) logger.log(detail::concat("memory/", memory.device, '/', figure), *bytes);
          }
        }
      }) {}

OptimizerParamsHandler::OptimizerParamsHandler(const OptimizerRef& optimizer, Param param,
                                               const std::string& tag)
    : NamedLogHandler([=](const EngineBase&, Logger& logger) {
        const ScheduledParam groups(*optimizer, param);
        size_t index = 0;
        for (const detail::ParamSlot& slot : groups.slots()) {
          logger.log(detail::join_names(tag, detail::concat(slot.name, "/group_", index++)),
                     slot.get());
        }
      }) {
  const ScheduledParam throws_if_there_is_none(*optimizer, param);
}

LossScaleHandler::LossScaleHandler(const std::shared_ptr<GradScaler>& scaler)
    : NamedLogHandler([scaler](const EngineBase&, Logger& logger) {
        logger.log("loss_scale", scaler->get_scale());
      }) {
  if (!scaler) detail::fail("LossScaleHandler", "expected a scaler, got a null pointer");
}

GradNormHandler::GradNormHandler(const detail::LoggedModel& model,
                                 const ParameterLogOptions& options)
    : NamedLogHandler(whole_norm(model, options)) {}

WeightsScalarHandler::WeightsScalarHandler(const detail::LoggedModel& model,
                                           const ParameterLogOptions& options)
    : NamedLogHandler(
          each_parameter("WeightsScalarHandler", model, options, Of::weights, As::norm)) {}

GradsScalarHandler::GradsScalarHandler(const detail::LoggedModel& model,
                                       const ParameterLogOptions& options)
    : NamedLogHandler(each_parameter("GradsScalarHandler", model, options, Of::grads, As::norm)) {}

WeightsHistHandler::WeightsHistHandler(const detail::LoggedModel& model,
                                       const ParameterLogOptions& options)
    : NamedLogHandler(
          each_parameter("WeightsHistHandler", model, options, Of::weights, As::histogram)) {}

GradsHistHandler::GradsHistHandler(const detail::LoggedModel& model,
                                   const ParameterLogOptions& options)
    : NamedLogHandler(
          each_parameter("GradsHistHandler", model, options, Of::grads, As::histogram)) {}

}  // namespace firesteel

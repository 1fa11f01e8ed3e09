#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>
#include <set>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/train/capture/storages.h"

namespace firesteel::detail::capture {
namespace {

// The one key between autograd and the devices for which LibTorch has no kernels.
constexpr c10::DispatchKey kTraceKey = c10::DispatchKey::Fake;

void pass_on(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kTraceKey), stack);
}

bool is_cpp_number(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

std::vector<at::Tensor> real_tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors = tensors_in(values);
  std::erase_if(tensors,
                [](const auto& tensor) { return !tensor.defined() || is_cpp_number(tensor); });
  return tensors;
}

bool asks_for_layout(const Call& call) {
  // LibTorch's attention modules ask so whether two arguments are one tensor.
  if (call.name() == "equal") {
    const at::Tensor a = call.tensor("self");
    const at::Tensor b = call.tensor("other");
    return a.sizes() != b.sizes() || (a.is_alias_of(b) && is_same_view(a, b));
  }
  static const std::set<std::string> questions{"_fused_sdp_choice", "_has_same_storage_numel",
                                               "is_pinned", "is_same_size", "is_set_to"};
  return questions.contains(call.name());
}

bool has_data_dependent_shape(const Call& call) {
  if (!call.op.hasTag(at::Tag::dynamic_output_shape) || call["output_size"].isInt()) return false;
  return call.name() != "index.Tensor" ||
         std::ranges::any_of(tensors_in(call["indices"]), [](const at::Tensor& index) {
           return index.defined() && index.element_size() == 1;
         });
}

// Batch norm's schemas do not say that it changes its running statistics.
std::vector<at::Tensor> changed_by(const Call& call) {
  if (call.op.hasTag(at::Tag::inplace_view)) return {};
  std::vector<c10::IValue> changed;
  const bool updates =
      !call["training"].isBool() ? call["momentum"].isDouble() : call["training"].toBool();
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const c10::Argument& argument = call.op.schema().arguments()[i];
    if ((argument.alias_info() != nullptr && argument.alias_info()->isWrite()) ||
        (updates && argument.name().starts_with("running_"))) {
      changed.push_back(call.arguments[i]);
    }
  }
  return real_tensors_in(changed);
}

class Tracer {
 public:
  Tracer(c10::Device device, Trace& trace)
      : storages(trace.tape),
        device_(device),
        trace_(trace),
        generator_(at::globalContext().defaultGenerator(device)),
        random_state_(generator_state(generator_)) {
    trace_.undo.save(generator_);
  }

  void run(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
    Call call{.op = op,
              .arguments = torch::jit::last(*stack, op.schema().arguments().size()).vec(),
              .keys = c10::impl::tls_local_dispatch_key_set(),
              .grad_mode = at::GradMode::is_enabled(),
              .autocast_type = at::autocast::get_autocast_dtype(device_.type())};
    storages.sweep();
    if (storages.obstacle.empty()) before(call);
    pass_on(op, keys, stack);
    if (storages.obstacle.empty())
      after(call, torch::jit::last(*stack, op.schema().returns().size()));
  }

  void check_generator() {
    if (!generator_state(generator_).equal(random_state_)) {
      storages.give_up(
          "it sets the random generator, or draws from it with no operator (activation "
          "checkpointing over dropout does so)");
    }
  }

  Storages storages;

 private:
  template <class... Words>
  void give_up(const Call& call, const Words&... words) {
    storages.give_up(concat(words..., " (", call.op.operator_name().name, ")"));
  }

  bool can_stand_in(const Call& call, at::TensorList tensors) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_quantized() ||
          tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor() || !tensor.has_storage()) {
        give_up(call, "it uses a tensor that is sparse, nested, quantized or a lazy conjugate");
      }
    }
    return storages.obstacle.empty();
  }

  void before(Call& call) {
    const std::vector<at::Tensor> tensors = real_tensors_in(call.arguments);
    if (!can_stand_in(call, tensors)) return;
    if (std::ranges::any_of(call.arguments, &c10::IValue::isObject)) {
      return give_up(call, "it calls an operator on an object, such as a process group");
    }
    if (call.op.operator_name().name == "aten::set_") {
      return give_up(call, "it moves a tensor to another storage");
    }
    if (has_data_dependent_shape(call)) return give_up(call, "a shape in it depends on the data");
    if (call.op.hasTag(at::Tag::nondeterministic_seeded)) check_generator();
    for (const at::Tensor& tensor : tensors) storages.before_operator(tensor);
    call.changed = changed_by(call);
    for (const at::Tensor& tensor : call.changed) {
      if (storages.is_given(tensor)) trace_.undo.save(view_over(tensor.storage(), tensor));
    }
    for (const c10::IValue& argument : call.arguments) {
      if (argument.isGenerator()) trace_.undo.save(argument.toGenerator());
    }
  }

  void after(Call& call, c10::ArrayRef<c10::IValue> returned) {
    if (call.op.hasTag(at::Tag::nondeterministic_seeded)) {
      random_state_ = generator_state(generator_);
    }
    const std::vector<at::Tensor> arguments = real_tensors_in(call.arguments);
    const std::vector<at::Tensor> results = real_tensors_in(returned);
    if (!can_stand_in(call, results)) return;
    const bool gives_number = std::ranges::any_of(returned, &c10::IValue::isScalar);
    if (results.empty() && gives_number && !asks_for_layout(call)) {
      return give_up(call, "it reads a tensor's value on the host, as item does");
    }
    check_devices(call, arguments, results);

    call.results = tensors_in(returned);
    for (size_t i = 0; i < call.results.size(); ++i) {
      const at::Tensor& result = call.results[i];
      if (!result.defined() || is_cpp_number(result) || storages.knows(result)) continue;
      if (is_view_of_number(call, result)) {
        storages.before_operator(result);
      } else {
        storages.add_result(result, !call.is_empty_factory());
        call.fresh.push_back(i);
      }
    }
    for (const at::Tensor& tensor : arguments) storages.after_operator(tensor);
    for (const at::Tensor& tensor : results) storages.after_operator(tensor);
    for (const at::Tensor& tensor : call.changed) storages.note_change(tensor);
    // One that returns nothing is there for an effect, such as an assertion.
    if (call.fresh.empty() && call.changed.empty() && !returned.empty()) return;

    for (c10::IValue& argument : call.arguments) argument = stand_in(argument);
    for (at::Tensor& tensor : call.results) tensor = storages.stand_in(tensor);
    for (at::Tensor& tensor : call.changed) tensor = storages.stand_in(tensor);
    trace_.tape.calls.push_back(std::move(call));
  }

  static bool is_view_of_number(const Call& call, const at::Tensor& result) {
    return std::ranges::any_of(tensors_in(call.arguments), [&](const at::Tensor& argument) {
      return argument.defined() && argument.is_alias_of(result);
    });
  }

  // A CUDA kernel may also return a number on the host, as attention does its seed.
  void check_devices(const Call& call, at::TensorList arguments, at::TensorList results) {
    const auto is_there = [&](const at::Tensor& tensor) { return tensor.device() == device_; };
    const auto is_aside = [&](const at::Tensor& tensor) {
      return tensor.is_cpu() && tensor.dim() == 0 && storages.knows(tensor) &&
             !storages.is_given(tensor);
    };
    const bool reads_there = std::ranges::all_of(
        arguments, [&](const at::Tensor& tensor) { return is_there(tensor) || is_aside(tensor); });
    const bool only_views = std::ranges::all_of(
        results, [&](const at::Tensor& tensor) { return storages.knows(tensor); });
    if (!reads_there ||
        !((only_views && call.changed.empty()) || results.empty() || is_there(results[0]))) {
      give_up(call, "it works on another device than ", device_);
    }
  }

  c10::IValue stand_in(const c10::IValue& value) const {
    if (value.isTensor()) return storages.stand_in(value.toTensor());
    if (!value.isList()) return value;
    c10::List<c10::IValue> list = value.toList().copy();
    for (size_t i = 0; i < list.size(); ++i) list.set(i, stand_in(list.get(i)));
    return list;
  }

  c10::Device device_;
  Trace& trace_;
  at::Generator generator_;
  at::Tensor random_state_;  // After the last random operator.
};

thread_local Tracer* current_tracer = nullptr;

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard only_outermost(kTraceKey);
  current_tracer != nullptr ? current_tracer->run(op, keys, stack) : pass_on(op, keys, stack);
}

// On first use, so that a program that never captures leaves the key to others.
bool claim_trace_key() {
  static const bool claimed = [] {
    try {
      static auto* const library =
          new torch::Library(torch::Library::IMPL, "_", kTraceKey, __FILE__, __LINE__);
      library->fallback(torch::CppFunction::makeFromBoxedFunction<intercept>());
      return true;
    } catch (const c10::Error&) {
      return false;
    }
  }();
  return claimed;
}

}  // namespace

Trace trace(c10::Device device, at::TensorList inputs, RecordedBody body) {
  Trace trace;
  Recording& recording = trace.recording;
  if (current_tracer != nullptr || !claim_trace_key()) {
    recording.obstacle = "something else is tracing LibTorch's operators";
    recording.outputs = body();
    return trace;
  }
  {
    Tracer tracer(device, trace);
    for (const at::Tensor& input : inputs) tracer.storages.add_input(input);
    {
      current_tracer = &tracer;
      const auto stop = c10::make_scope_exit([] { current_tracer = nullptr; });
      const BackwardOnThisThread here;
      const c10::impl::IncludeDispatchKeyGuard tracing(kTraceKey);
      recording.outputs = body();
    }
    tracer.check_generator();
    if (tracer.storages.obstacle.empty()) tracer.storages.finish(recording.outputs);
    recording.obstacle = tracer.storages.obstacle;
  }
  return trace;
}

}  // namespace firesteel::detail::capture

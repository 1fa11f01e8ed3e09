#include "firesteel/exporter/trace/model_tracer.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstring>

#include "firesteel/core/refusal.h"
#include "firesteel/devices/backend.h"
#include "firesteel/exporter/trace/call_facts.h"
#include "firesteel/exporter/trace/index_check.h"
#include "firesteel/exporter/trace/kept_weights.h"
#include "firesteel/exporter/trace/tensor_ledger.h"
#include "firesteel/exporter/trace/value_reads.h"
#include "firesteel/graph/interception.h"

namespace firesteel::detail::exporting {
namespace {

using graph::LiveCall;
using TracedKind = graph::ModelArgument::Kind;

constexpr double kCostOfACall = 2000;
constexpr double kCostOfAnInputElement = 16;

class ModelTracer {
 public:
  ModelTracer(const TraceSubject& subject, const CallTrace* pattern, std::optional<size_t> flipped)
      : subject_(subject),
        pattern_(pattern),
        kept_(subject.weights),
        reads_(trace_, subject.is_for_training, flipped) {}

  TracedRun run(std::vector<at::Tensor> inputs) && {
    for (const auto& [role, name, tensor] : subject_.weights) {
      const bool is_parameter = role == graph::ModelWeight::Role::parameter;
      ledger_.add_held(tensor, name, {.on_parameters = is_parameter, .on_buffers = !is_parameter});
    }
    for (at::Tensor& input : inputs) {
      // A copy of a leaf may be written to.
      const at::AutoGradMode with_grad(true);
      input = input.detach()
                  .requires_grad_(subject_.inputs_require_grad && input.is_floating_point())
                  .clone();
      ledger_.add_input(input);
      trace_.cost += kCostOfAnInputElement * static_cast<double>(input.numel());
    }
    Value result = call_model(inputs);
    ledger_.unlock_all();
    kept_.require_same_memory();
    reads_.finish();
    std::vector<at::Tensor> outputs;
    trace_.result = take_outputs(result, outputs);
    trace_.outline.push_back(
        {{}, numbers_in(std::vector<c10::IValue>(outputs.begin(), outputs.end()))});
    return {std::move(trace_), std::move(outputs)};
  }

 private:
  // The model may have caught what the tracer threw, or have put other words around it.
  Value call_model(const std::vector<at::Tensor>& inputs) {
    Value result;
    std::optional<std::string> failure;
    try {
      const at::AutoGradMode mode(subject_.enables_gradients);
      graph::intercept_above_autograd(
          [this](const c10::OperatorHandle& op, torch::jit::Stack& stack,
                 c10::function_ref<void()> run_kernel) { intercept(op, stack, run_kernel); },
          [&] { result = subject_.call(inputs); });
    } catch (const std::exception& error) {
      failure = message_of(error);
    }
    if (const std::string op = ledger_.locks().opened_by(); !op.empty())
      refuse("the model runs ", op, " on another thread, where no trace can follow it");
    if (!refusal_.empty()) refuse(refusal_);
    if (failure) fail_with(*failure);
    return result;
  }

  [[noreturn]] void fail_with(const std::string& message) const {
    const size_t count = trace_.calls.size();
    const std::string place = !failed_op_.empty() ? "in " + trace_.describe(failed_op_, count)
                              : count > 0         ? "after " + trace_.describe(count - 1)
                                                  : "before its first operator";
    if (message.find(kLockedMemory) == std::string::npos)
      throw ModelFailure(concat("the model throws ", place, ": ", message));
    refuse("the model reads a tensor's memory ", place, ", as data_ptr, accessor and printing do. ",
           "A file can hold only operators, so compute with those");
  }

  void intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                 c10::function_ref<void()> run_kernel) {
    const size_t first = stack.size() - op.schema().arguments().size();
    const LiveCall call{op, torch::jit::last(stack, stack.size() - first).vec()};
    bool is_in_kernel = false;
    const auto run = [&]() -> std::span<c10::IValue> {
      is_in_kernel = true;
      if (is_taken_apart(call)) {
        const std::optional<c10::OperatorHandle> outer = std::exchange(whole_, whole_.value_or(op));
        const auto leave = c10::make_scope_exit([&] { whole_ = outer; });
        graph::run_parts(op, stack);
      } else {
        check_indices(call);
        run_kernel();
      }
      is_in_kernel = false;
      return std::span(stack).subspan(first);
    };
    failed_op_.clear();
    try {
      if (!refusal_.empty()) refuse(refusal_);
      reads_.note_operator();
      OutlinedCall outlined{op, numbers_in(call.arguments), {}, {}, shapes_by_values(call)};
      if (is_taken_apart(call)) {
        run();
      } else {
        record(as_allocation(call).value_or(call), run);
      }
      if (whole_ || !is_outlined(call)) return;
      outline_results(outlined, c10::ArrayRef(stack).slice(first));
      trace_.outline.push_back(std::move(outlined));
    } catch (const std::exception& error) {
      failed_op_ = label_of(whole_.value_or(op));
      if (!is_in_kernel && refusal_.empty())
        refusal_ =
            concat(trace_.describe(failed_op_, trace_.calls.size()), ": ", message_of(error));
      throw;
    }
  }

  static bool returns_tensors(const c10::FunctionSchema& schema) {
    return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
      return result.type()->isSubtypeOf(*c10::TensorType::get()) ||
             result.type()->isSubtypeOf(*c10::ListType::ofTensors());
    });
  }

  bool is_taken_apart(const LiveCall& call) const {
    return graph::is_composite(call.op) && returns_tensors(call.op.schema()) &&
           !subject_.keeps_whole(recorded_form(call.op));
  }

  using Kernel = c10::function_ref<std::span<c10::IValue>()>;

  void record(const LiveCall& call, Kernel run) {
    std::vector<at::Tensor> tensors = graph::operands_in(call.arguments);
    for (const at::Tensor& tensor : tensors) ledger_.unlock(tensor);
    const auto lock = c10::make_scope_exit([&] {
      for (const at::Tensor& tensor : tensors) ledger_.lock(tensor);
    });
    const std::vector<at::Tensor> written = written_by(call);
    if (written.empty() && !returns_tensors(call.op.schema())) {
      const std::span<c10::IValue> results = run();
      if (reads_values(call)) reads_.note(call, dependence_of(tensors), results[0]);
      return;
    }

    check_call(call);
    TracedCall traced{recorded_form(call.op), {}, {}, whole_};
    for (size_t i = 0; i < traced.op.schema().arguments().size(); ++i)
      traced.arguments.push_back(argument_of(call.arguments[i], at::GradMode::is_enabled()));
    Dependence dependence = ignores_values(call) ? Dependence() : dependence_of(tensors);
    dependence.on_inputs |= draws_numbers(call);
    traced.has_data_dependent_shape = shapes_by_values(call) && follows_inputs(call);
    for (const at::Tensor& tensor : written) {
      if (ledger_.is_held(tensor)) kept_.save(tensor);
    }

    // A lazy back end must compile them.
    const double inner = backend_of(subject_.device).is_lazy() ? 20 : 1;
    const double cost = kCostOfACall * (1 + inner * (calls_within(call) - 1));
    const std::span<c10::IValue> results = run();
    for (const at::Tensor& tensor : written) ledger_.note_write(tensor, dependence);
    if (is_window(call)) return bind_window(call, traced, results[0].toTensor());
    for (c10::IValue& result : results) add_results(call, result, dependence, traced, tensors);
    check_result_count(traced);
    reads_.note_call(traced);
    trace_.cost += cost;
    trace_.calls.push_back(std::move(traced));
  }

  void check_call(const LiveCall& call) const {
    if (at::autocast::is_autocast_enabled(subject_.device.type()))
      refuse("the model runs it under an autocast of its own; turn that off for the export");
    if (subject_.has_unknown_mode && shows_training_mode(call)) {
      refuse("it runs in training mode, and a function's modules are out of reach. Give the ",
             "module as .module, or call its eval() first");
    }
    if (call["generator"].isGenerator())
      refuse("it draws from a generator of the model's own, which a file cannot hold");
  }

  Dependence dependence_of(const std::vector<at::Tensor>& tensors) const {
    Dependence all;
    for (const at::Tensor& tensor : tensors) all |= ledger_.dependence_of(tensor);
    return all;
  }

  // A selection's shape follows its mask, and not the tensor that it selects from.
  bool follows_inputs(const LiveCall& call) const {
    for (const char* selector : {"indices", "mask", "repeats", "lengths"}) {
      if (!call[selector].isNone())
        return dependence_of(graph::operands_in(call[selector])).on_inputs;
    }
    return dependence_of(graph::operands_in(call.arguments)).on_inputs;
  }

  TracedArgument argument_of(const c10::IValue& value, bool passes_gradient) {
    if (value.isList()) {
      TracedArgument list{.kind = TracedKind::list, .item_type = value.toList().elementType()};
      if (list.item_type->kind() == c10::TypeKind::SymIntType) list.item_type = c10::IntType::get();
      for (const c10::IValue& item : value.toListRef())
        list.items.push_back(argument_of(item, passes_gradient));
      return list;
    }
    if (value.isDevice() && value.toDevice().type() == subject_.device.type())
      return {.kind = TracedKind::device};
    if (!value.isTensor()) return {.constant = value};
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return {};
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
      return {.constant = tensor.item(), .is_wrapped = true};

    TracedArgument argument = ledger_.find(tensor);
    // A frozen parameter may be trained later.
    const bool may_need_gradient =
        tensor.requires_grad() ||
        (tensor.is_floating_point() && ledger_.dependence_of(tensor).on_parameters);
    if (!subject_.is_for_training || !may_need_gradient) return argument;
    return passes_gradient ? argument : ledger_.detached(tensor, std::move(argument));
  }

  static bool is_window(const LiveCall& call) {
    return call.is("aten::alias") || (call.is("aten::slice") && call["step"].toInt() == 1);
  }

  void bind_window(const LiveCall& call, const TracedCall& traced, const at::Tensor& view) {
    TracedArgument argument = traced.arguments[0];
    if (call.is("aten::slice")) {
      argument.windows.push_back(
          {c10::maybe_wrap_dim(call["dim"].toInt(), view.dim()),
           call["start"].toOptional<int64_t>().value_or(0),
           call["end"].toOptional<int64_t>().value_or(std::numeric_limits<int64_t>::max())});
    }
    ledger_.bind(view, std::move(argument));
  }

  // Adds the new tensors to `tensors`.
  void add_results(const LiveCall& call, c10::IValue& result, Dependence dependence,
                   TracedCall& traced, std::vector<at::Tensor>& tensors) {
    if (result.isList()) {
      const c10::impl::GenericList list = result.toList();
      for (size_t i = 0; i < list.size(); ++i) {
        c10::IValue item = list.get(i);
        add_results(call, item, dependence, traced, tensors);
        list.set(i, std::move(item));
      }
      return;
    }
    if (!result.isTensor() || !result.toTensor().defined())
      return traced.results.push_back(graph::kNoSlot);
    at::Tensor tensor = result.toTensor();
    const bool is_given =
        std::ranges::any_of(tensors, [&](auto& one) { return one.is_same(tensor); });
    const bool is_view = !leaves_memory_unset(call) && std::ranges::any_of(tensors, [&](auto& one) {
      return one.is_alias_of(tensor);
    });
    const c10::FunctionSchema& schema = traced.op.schema();
    if (is_given && schema.is_mutable() && !schema.arguments().back().is_out()) {
      // Later calls go on reading the slot that was written, as they do through its other views.
      trace_.tensors.push_back({tensor.sizes().vec(), tensor.scalar_type()});
      return traced.results.push_back(static_cast<Slot>(trace_.tensors.size() - 1));
    }
    // An idle dropout returns its argument, but a file must tell the uses of the two apart.
    if (is_given && is_view && !call.op.schema().is_mutable()) result = tensor = tensor.alias();
    if (!is_view) {
      // Old memory could hold just the bytes that C++ is about to write.
      if (leaves_memory_unset(call) && tensor.is_cpu() && tensor.numel() > 0)
        std::memset(tensor.storage().mutable_data(), 1, tensor.storage().nbytes());
      ledger_.note_write(tensor, dependence);
      trace_.cost += static_cast<double>(tensor.numel()) * work_of(call);
    }
    traced.results.push_back(ledger_.add_result(tensor));
    tensors.push_back(std::move(tensor));
  }

  void check_result_count(const TracedCall& traced) const {
    if (pattern_ == nullptr || trace_.calls.size() >= pattern_->calls.size()) return;
    const TracedCall& expected = pattern_->calls[trace_.calls.size()];
    if (expected.op == traced.op && traced.results.size() < expected.results.size()) {
      refuse("the number of its results follows a size: it gives ", traced.results.size(), " and ",
             expected.results.size());
    }
  }

  Value take_outputs(const Value& result, std::vector<at::Tensor>& outputs) {
    const NestingGuard nesting;
    if (result.kind() == Value::Kind::dict) {
      Dict entries;
      for (const auto& [key, item] : result.as<Dict>()) entries[key] = take_outputs(item, outputs);
      return entries;
    }
    if (result.kind() == Value::Kind::list) {
      Value::List items;
      for (const Value& item : result.as<Value::List>())
        items.push_back(take_outputs(item, outputs));
      return items;
    }
    if (result.is_null()) return {};
    if (result.kind() != Value::Kind::tensor)
      refuse("expected the model to return tensors, got ", result, " among them");
    const at::Tensor& tensor = result.as<at::Tensor>();
    if (subject_.is_for_training) require_plain_backward(tensor);
    trace_.outputs.push_back(argument_of(tensor, /*passes_gradient=*/true));
    outputs.push_back(ledger_.is_held(tensor) ? tensor.detach().clone() : tensor.detach());
    return outputs.size() - 1;
  }

  const TraceSubject& subject_;
  const CallTrace* pattern_;
  CallTrace trace_;
  KeptWeights kept_;  // Before the ledger, so that all memory is unlocked when it restores them.
  TensorLedger ledger_{trace_};
  ValueReads reads_;
  std::optional<c10::OperatorHandle> whole_;
  std::string failed_op_;
  std::string refusal_;
};

}  // namespace

TracedRun trace_call(const TraceSubject& subject, const std::vector<at::Tensor>& inputs,
                     const CallTrace* pattern) {
  return ModelTracer(subject, pattern, std::nullopt).run(inputs);
}

void require_only_checks(const TraceSubject& subject, const std::vector<at::Tensor>& inputs,
                         const CallTrace& trace) {
  for (size_t i = 0; i < trace.tests.size(); ++i) {
    try {
      ModelTracer(subject, nullptr, i).run(inputs);
    } catch (const ModelFailure&) {
      continue;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has gone on to another operator.
    }
    refuse(trace.describe(trace.tests[i].op, trace.tests[i].calls_before), ": ", kBranchOnValues);
  }
}

}  // namespace firesteel::detail::exporting

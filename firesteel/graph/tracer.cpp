#include "firesteel/graph/tracer.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/graph/draws.h"
#include "firesteel/graph/interception.h"
#include "firesteel/graph/operators.h"
#include "firesteel/graph/traced_memory.h"
#include "firesteel/graph/watch/operator_watch.h"

namespace firesteel::detail::graph {
namespace {

// A composite such as `one_hot` falls apart above the tracer, which sees only its parts. This sees
// the whole call.
class CallerWatch final : public OperatorWatch {
 public:
  explicit CallerWatch(TracedMemory& memory) : memory_(memory) {}

  /// The operator that the function has called and that is still running, or "".
  std::string_view name;

 private:
  void before(const OperatorCall& call) override {
    if (call.is_outermost) name = call.signature.name;
    if (reads_sizes_on_host(call)) {
      memory_.give_up(
          concat("it reads sizes from a tensor on the host (", call.signature.name, ")"));
    }
  }
  void after(c10::ArrayRef<c10::IValue> /*results*/) override { name = ""; }

  TracedMemory& memory_;
};

// Zeros with the shape of the call's result, if it is a product of fitting matrices on the CPU.
at::Tensor zeros_for_product(const LiveCall& call) {
  const bool has_bias = call.is("aten::addmm");
  if ((!has_bias && !call.is("aten::mm") && !call.is("aten::bmm")) ||
      !call.op.operator_name().overload_name.empty()) {
    return {};
  }
  const at::Tensor& a = call.arguments[has_bias ? 1 : 0].toTensor();
  const at::Tensor& b = call.arguments[has_bias ? 2 : 1].toTensor();
  if (!a.is_cpu() || a.dtype() != b.dtype() || a.dim() != (call.is("aten::bmm") ? 3 : 2) ||
      a.dim() != b.dim() || a.size(-1) != b.size(-2)) {
    return {};
  }
  at::DimVector sizes(a.sizes());
  sizes.back() = b.size(-1);
  return at::zeros(sizes, a.options());
}

class Tracer {
 public:
  Tracer(const TraceOptions& options, Trace& trace, bool skips_products)
      : options_(options),
        trace_(trace),
        memory_(trace),
        draws_(options.generator),
        skips_products_(skips_products) {
    trace.graph.device = options.device;
    trace.bindings.generator = options.generator;
    if (!options.shares_generator) trace.undo.save(options.generator);
  }

  void run(at::TensorList inputs, TracedBody body) {
    for (const at::Tensor& input : inputs) memory_.add_user_input(input);
    intercept([this](const c10::OperatorHandle& op, torch::jit::Stack& stack,
                     c10::function_ref<void()> run_kernel) { see(op, stack, run_kernel); },
              [&] {
                trace_.outputs = body();
                for (at::Tensor& output : trace_.outputs) settle(output);
                is_updating_ = true;
                if (options_.update && is_tracing()) options_.update(trace_.outputs);
              });
    if (!options_.shares_generator && !draws_.can_be_replayed()) {
      memory_.give_up(
          "it sets the random generator, or draws from it with no operator, or another"
          " thread draws from it");
    }
    check_generators();
    if (is_tracing()) memory_.finish(trace_.outputs, options_);
  }

 private:
  bool is_tracing() const { return trace_.obstacle.empty(); }

  Stage stage() const {
    if (is_updating_) return Stage::update;
    return torch::autograd::get_current_graph_task_id() < 0 ? Stage::forward : Stage::backward;
  }

  // One that only the trace holds was made by the function, which would seed it anew in each run.
  void check_generators() {
    std::unordered_map<const c10::GeneratorImpl*, size_t> uses;
    for (const Node& node : trace_.graph.nodes) {
      for (const Argument& argument : node.arguments) {
        if (argument.constant.isGenerator())
          ++uses[argument.constant.toGenerator().unsafeGetGeneratorImpl()];
      }
    }
    for (const at::Generator& generator : trace_.undo.effects().generators) {
      if (generator.getIntrusivePtr().use_count() == uses[generator.unsafeGetGeneratorImpl()] + 1)
        memory_.give_up("it makes a random generator of its own");
    }
  }

  // The update and the next run change the inputs, and must not change an output with them.
  void settle(at::Tensor& output) {
    if (!output.defined() || !is_tracing()) return;
    if (output.device() != options_.device) {
      return memory_.give_up(
          concat("it returns a tensor on another device than ", options_.device));
    }
    if (!output.has_storage() || !memory_.knows(output) || memory_.is_input(output)) {
      output = output.detach().clone();
    }
  }

  void see(const c10::OperatorHandle& op, torch::jit::Stack& stack,
           c10::function_ref<void()> run_kernel) {
    const c10::FunctionSchema& schema = op.schema();
    const LiveCall call{op, torch::jit::last(stack, schema.arguments().size()).vec()};
    Node node{.op = op, .settings = thread_settings(), .stage = stage()};
    memory_.sweep_if_due();
    trace_.has_script = trace_.has_script || !torch::jit::currentCallstack().empty();
    const std::vector<at::Tensor> arguments = operands_in(call.arguments);
    const std::vector<at::Tensor> changed = call.changed();
    if (is_tracing() && makes_view_of_storage(call)) return run_kernel();
    const bool is_skipped = is_updating_ && schema.returns().empty();
    if (is_tracing()) check_arguments(call, arguments);
    if (is_tracing()) prepare(call, arguments, is_skipped ? at::TensorList() : changed);
    // Past an obstacle, writes could not be taken back, and a loop on the zeros might never end.
    TORCH_CHECK(is_tracing() || !trace_.is_hollow, trace_.obstacle);
    const at::Tensor zeros =
        skips_products_ && is_tracing() ? zeros_for_product(call) : at::Tensor();
    if (is_skipped) {
      torch::jit::drop(stack, call.arguments.size());
    } else if (zeros.defined()) {
      trace_.is_hollow = true;
      torch::jit::drop(stack, call.arguments.size());
      stack.emplace_back(zeros);
    } else if (op.hasTag(at::Tag::nondeterministic_seeded)) {
      node.draw =
          options_.shares_generator ? draw_shared(call, run_kernel) : draws_.run(run_kernel);
    } else {
      run_kernel();
    }
    const auto returned = torch::jit::last(stack, schema.returns().size());
    if (is_tracing()) check_results(call, arguments, changed, returned);
    if (is_tracing()) add_node(std::move(node), call, arguments, changed, returned);
  }

  // As `empty(0).set_(storage)`, by which cuDNN's recurrent layers see their weights as one buffer.
  // Like any view it needs no node, since the calls that use it name the storage.
  bool makes_view_of_storage(const LiveCall& call) const {
    if (!call.is("aten::set_") || call.arguments.size() < 2) return false;
    const at::Tensor& self = call.arguments[0].toTensor();
    return call.arguments[1].isStorage() && self.has_storage() && self.storage().nbytes() == 0 &&
           memory_.knows(self) && !memory_.is_input(self);
  }

  // Other threads move the generator too, so only the call's arguments tell whether it draws.
  std::optional<size_t> draw_shared(const LiveCall& call, c10::function_ref<void()> run_kernel) {
    const bool draws = call.draws_from_default();
    if (draws && draws_.was_just_seeded()) memory_.give_up("it seeds the random generator");
    if (draws) trace_.undo.save(options_.generator);
    run_kernel();
    return draws ? std::optional(shared_draws_++) : std::nullopt;
  }

  CallSettings thread_settings() const {
    const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
    return {keys.included_.remove(kTraceKey), keys.excluded_.remove(kTraceKey),
            at::GradMode::is_enabled(), at::autocast::get_autocast_dtype(options_.device.type())};
  }

  template <class... Words>
  void give_up(const LiveCall& call, const Words&... words) {
    const std::string& name = call.op.operator_name().name;
    const bool has_caller = !name.ends_with(caller_.name);
    memory_.give_up(
        concat(words..., " (", has_caller ? concat(caller_.name, " calls ") : "", name, ")"));
  }

  void check_layouts(const LiveCall& call, at::TensorList tensors) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_quantized() ||
          !tensor.has_storage()) {
        give_up(call, "it uses a tensor that is sparse, nested or quantized");
      }
    }
  }

  void check_arguments(const LiveCall& call, at::TensorList arguments) {
    check_layouts(call, arguments);
    if (std::ranges::any_of(call.arguments, &c10::IValue::isObject)) {
      give_up(call, "it calls an operator on an object, such as a process group");
    } else if (call.is("aten::set_")) {
      give_up(call, "it moves a tensor to another storage");
    } else if (call.has_data_dependent_shape()) {
      give_up(call, "a shape in it depends on the data");
    }
  }

  void prepare(const LiveCall& call, at::TensorList arguments, at::TensorList changed) {
    for (const at::Tensor& tensor : arguments) memory_.before_call(tensor, stage());
    for (const at::Tensor& tensor : changed) memory_.before_write(tensor);
    for (const c10::IValue& argument : call.arguments) {
      if (argument.isGenerator()) trace_.undo.save(argument.toGenerator());
    }
  }

  void check_results(const LiveCall& call, at::TensorList arguments, at::TensorList changed,
                     c10::ArrayRef<c10::IValue> returned) {
    const std::vector<at::Tensor> results = operands_in(returned);
    check_layouts(call, results);
    if (results.empty() && std::ranges::any_of(returned, &c10::IValue::isScalar) &&
        !call.asks_for_layout()) {
      give_up(call, "it reads a tensor's value on the host, as item does");
    }
    const auto is_known = [&](const at::Tensor& it) { return memory_.knows(it); };
    if (!std::ranges::all_of(operands_in(call.arguments), is_known)) {
      give_up(call, "it calls an operator that replaces the tensors in a list of its arguments");
    }
    if (is_tracing() && !is_on_device(call, arguments, changed, results)) {
      give_up(call, "it works on another device than ", options_.device);
    }
  }

  // A graph for another device may also compute on the host, from what only the host knows. Its
  // back end decides whether it can take the results. A call counts as the device's if its first
  // result is there, since attention on CUDA returns its seed on the host.
  bool is_on_device(const LiveCall& call, at::TensorList arguments, at::TensorList changed,
                    at::TensorList results) const {
    const auto is_there = [&](const at::Tensor& it) { return it.device() == options_.device; };
    const auto is_near = [&](const at::Tensor& it) { return is_there(it) || it.is_cpu(); };
    if (!std::ranges::all_of(arguments, is_near) || !std::ranges::all_of(results, is_near))
      return false;
    if (std::ranges::all_of(changed, is_there) && (results.empty() || is_there(results[0])))
      return true;
    return std::ranges::none_of(arguments, is_there) &&
           !call.op.hasTag(at::Tag::nondeterministic_seeded) &&
           std::ranges::none_of(changed,
                                [&](const at::Tensor& it) { return memory_.is_input(it); });
  }

  // The operands are described after the call, which may have resized an `out` argument.
  void add_node(Node node, const LiveCall& call, at::TensorList arguments, at::TensorList changed,
                c10::ArrayRef<c10::IValue> returned) {
    const std::vector<at::Tensor> results = tensors_in(returned);
    const bool has_values = !changed.empty() || !node.only_allocates();
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_constant(results[i]) || memory_.knows(results[i])) continue;
      if (is_view_of_constant(call, results[i])) {
        memory_.before_call(results[i], stage());
      } else {
        memory_.add_result(results[i], has_values);
        node.fresh.push_back(i);
      }
    }
    for (const at::Tensor& tensor : arguments) memory_.after_call(tensor);
    for (const at::Tensor& tensor : results) {
      if (!is_constant(tensor)) memory_.after_call(tensor);
    }
    // A view needs no node. A call that returns nothing is there for an effect, as an assertion is.
    if (node.fresh.empty() && changed.empty() && !returned.empty()) return;

    for (const c10::IValue& argument : call.arguments) node.arguments.push_back(describe(argument));
    if (is_updating_) lift_numbers(node, call);
    for (const at::Tensor& tensor : changed) node.writes.push_back(memory_.add_write(tensor));
    for (const at::Tensor& tensor : results) {
      node.results.push_back(is_constant(tensor) ? Operand() : memory_.operand(tensor));
    }
    trace_.graph.nodes.push_back(std::move(node));
  }

  static bool is_view_of_constant(const LiveCall& call, const at::Tensor& result) {
    return result.is_cpu() && result.storage().nbytes() <= sizeof(c10::complex<double>) &&
           std::ranges::any_of(call.arguments, [&](const c10::IValue& argument) {
             return argument.isTensor() && argument.toTensor().defined() &&
                    argument.toTensor().is_alias_of(result);
           });
  }

  Argument describe(const c10::IValue& value) const {
    const auto is_operand = [](const c10::IValue& item) {
      return item.isTensor() && !is_constant(item.toTensor());
    };
    if (is_operand(value)) return {.operands = {memory_.operand(value.toTensor())}};
    if (!value.isList() || std::ranges::none_of(value.toListRef(), is_operand)) return {value};
    const c10::impl::GenericList holes = value.toList().copy();
    Argument argument{holes};
    for (const c10::IValue& item : value.toListRef()) {
      if (is_operand(item)) holes.set(argument.operands.size(), at::Tensor());
      argument.operands.push_back(is_operand(item) ? memory_.operand(item.toTensor()) : Operand());
    }
    return argument;
  }

  void lift_numbers(Node& node, const LiveCall& call) {
    const bool is_count = call.is("aten::scalar_tensor");
    if (!is_count && !call.op.operator_name().name.starts_with("aten::_fused_")) return;
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      if (!call.arguments[i].isDouble()) continue;
      node.arguments[i] = {.number = trace_.graph.numbers.size()};
      trace_.graph.numbers.push_back({is_count ? "step" : call.op.schema().arguments()[i].name(),
                                      call.arguments[i].toDouble()});
    }
  }

  const TraceOptions& options_;
  Trace& trace_;
  TracedMemory memory_;
  DrawFinder draws_;
  CallerWatch caller_{memory_};
  size_t shared_draws_ = 0;
  bool skips_products_;
  bool is_updating_ = false;
};

}  // namespace

Trace trace(const TraceOptions& options, at::TensorList inputs, TracedBody body) {
  if (!can_intercept()) return {body(), "something else is tracing LibTorch's operators"};
  bool skips_products = options.skips_products;
  for (bool is_retry = false;; skips_products = false) {
    Trace trace;
    try {
      Tracer(options, trace, skips_products).run(inputs, body);
      if (trace.obstacle.empty() || !trace.is_hollow) return trace;
    } catch (const c10::OutOfMemoryError&) {
      trace.undo.restore();
      throw;
    } catch (const c10::Error&) {
      // The function loaded a library and called one of its operators, which had no kernel yet.
      if (!trace.is_hollow &&
          (std::exchange(is_retry, true) || !has_new_operators() || !trace.obstacle.empty())) {
        throw;
      }
    } catch (const std::exception&) {
      if (!trace.is_hollow) throw;
    }
    trace.undo.restore();
  }
}

}  // namespace firesteel::detail::graph

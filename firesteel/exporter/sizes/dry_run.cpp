#include "firesteel/exporter/sizes/dry_run.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstdlib>

#include "firesteel/core/refusal.h"
#include "firesteel/data/for_each_tensor.h"
#include "firesteel/exporter/trace/random_scope.h"
#include "firesteel/graph/interception.h"

namespace firesteel::detail::exporting {
namespace {

// All hollow tensors lie here, so that C++ can fill a table of constants through its pointer. The
// pages take no memory until then.
void* hollow_memory() {
  static void* const start = std::calloc(size_t{1} << 28, 1);
  return start;
}

at::Tensor hollow_tensor(at::IntArrayRef sizes, c10::ScalarType dtype) {
  return at::from_blob(hollow_memory(), sizes, dtype);
}

bool is_hollow(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.storage().data() == hollow_memory();
}

// Whether it can really run: it needs no values that are missing, is small, and changes no weight.
bool is_harmless(const graph::LiveCall& call, const TraceSubject& subject) {
  constexpr double kMostElements = 1 << 27;
  std::vector<double> sizes = {1, 1};
  for (const c10::IValue& number : numbers_in(call.arguments))
    sizes.push_back(number.toScalar().toDouble());
  std::ranges::sort(sizes, std::greater());
  const auto is_weight = [&](const at::Tensor& tensor) {
    return std::ranges::any_of(subject.weights, [&](const NamedWeight& weight) {
      return weight.tensor.is_alias_of(tensor);
    });
  };
  return sizes[0] * sizes[1] < kMostElements &&
         std::ranges::none_of(graph::operands_in(call.arguments), is_hollow) &&
         std::ranges::none_of(call.changed(), is_weight);
}

bool has_same_form(const OutlinedCall& a, const OutlinedCall& b) {
  const auto is_alike = [](const c10::IValue& x, const c10::IValue& y) {
    return x.isInt() == y.isInt();
  };
  return a.op == b.op && a.result_sizes.size() == b.result_sizes.size() &&
         std::ranges::equal(a.numbers, b.numbers, is_alike);
}

}  // namespace

class DryRuns::Performance {
 public:
  Performance(const DryRuns& plan, const AxisSizes& sizes) : plan_(plan) {
    for (const int64_t size : sizes) known_.push_back({size});
  }

  void intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                 c10::function_ref<void()> run_kernel) {
    const size_t count = op.schema().arguments().size();
    const graph::LiveCall call{op, torch::jit::last(stack, count).vec()};
    if (is_outlined(call) && !is_as_foretold(op, call.arguments)) {
      // The model may be renewing a table that it keeps, and must not be left with half of that.
      if (!is_harmless(call, plan_.subject_)) refuse("it differs");
      for (c10::IValue& argument : std::span(stack).last(count)) {
        if (argument.isDevice()) argument = plan_.subject_.device;
      }
      return run_kernel();
    }
    if (call.is("aten::contiguous") && is_hollow(call.arguments[0].toTensor())) {
      const at::Tensor& tensor = call.arguments[0].toTensor();
      torch::jit::drop(stack, count);
      stack.emplace_back(hollow_tensor(tensor.sizes(), tensor.scalar_type()));
      return;
    }
    if (!is_outlined(call)) return run_kernel();
    answer(call, stack);
  }

  // It stays false once it was.
  bool is_as_foretold(std::optional<c10::OperatorHandle> op, c10::ArrayRef<c10::IValue> arguments) {
    if (!difference.empty()) return false;
    const OutlinedCall& expected = plan_.pattern().at(next_call_++);
    const std::vector<c10::IValue> numbers = numbers_in(arguments);
    const auto is_foretold = [&](const c10::IValue& number) { return check(number); };
    if (op == expected.op && numbers.size() == expected.numbers.size() &&
        std::ranges::all_of(numbers, is_foretold)) {
      return true;
    }
    difference = op ? label_of(*op) : "the model's output";
    return false;
  }

  std::string difference;

 private:
  bool check(const c10::IValue& number) {
    const Expectation& expected = plan_.expectations_[next_number_++];
    const c10::IValue value = expected.formula ? expected.formula->evaluate(known_, 0) : number;
    if (value.isInt() != number.isInt()) return false;
    if (expected.is_new) known_.push_back({number.toInt()});
    return number.isInt() ? value.toInt() == number.toInt()
                          : is_about(value.toDouble(), number.toDouble());
  }

  int64_t next_size() {
    const Expectation& expected = plan_.expectations_[next_number_++];
    const int64_t size =
        expected.formula ? expected.formula->evaluate(known_, 0).toInt() : expected.seen;
    if (expected.is_new) known_.push_back({size});
    return size;
  }

  c10::IValue result_like(const ResultForm& form) {
    if (form.kind == ResultForm::Kind::fixed) return form.value;
    if (form.kind == ResultForm::Kind::integer) return next_size();
    if (form.kind == ResultForm::Kind::list) {
      c10::List<at::Tensor> list;
      for (const ResultForm& item : form.items) list.push_back(result_like(item).toTensor());
      return list;
    }
    std::vector<int64_t> sizes(form.rank);
    for (int64_t& size : sizes) size = next_size();
    return hollow_tensor(sizes, form.dtype).set_requires_grad(form.requires_grad);
  }

  // An operator that writes in place returns its argument, which may get another shape.
  void answer(const graph::LiveCall& call, torch::jit::Stack& stack) {
    torch::jit::drop(stack, call.arguments.size());
    for (const ResultForm& form : plan_.pattern()[next_call_ - 1].results)
      stack.push_back(result_like(form));
    if (!call.op.hasTag(at::Tag::inplace_view)) return;
    const at::Tensor& self = call.arguments[0].toTensor();
    if (is_hollow(self))
      self.unsafeGetTensorImpl()->set_sizes_contiguous(stack.back().toTensor().sizes());
  }

  const DryRuns& plan_;
  std::vector<Series> known_;  // Each with its one value in this run.
  size_t next_call_ = 0;
  size_t next_number_ = 0;
};

DryRuns::DryRuns(ProbeSet& probes) : subject_(probes.subject()), space_(probes.space()) {
  for (const Probe& probe : probes.all()) {
    if (probes_.empty() || std::ranges::equal(pattern(), probe.trace.outline, has_same_form))
      probes_.push_back(&probe);
  }
  std::vector<Series> known(space_.axes.size());
  for (size_t axis = 0; axis < known.size(); ++axis) {
    for (const Probe* probe : probes_) known[axis].push_back(probe->sizes[axis]);
  }
  std::vector<c10::IValue> values(probes_.size());
  for (size_t i = 0; i < pattern().size(); ++i) {
    const OutlinedCall& call = pattern()[i];
    for (size_t k = 0; k < call.numbers.size() + call.result_sizes.size(); ++k) {
      const bool is_result = k >= call.numbers.size();
      std::ranges::transform(probes_, values.begin(), [&](const Probe* probe) {
        const OutlinedCall& own = probe->trace.outline[i];
        return is_result ? c10::IValue(own.result_sizes[k - call.numbers.size()]) : own.numbers[k];
      });
      expect(values, !is_result || !call.shapes_by_values, known);
    }
  }
}

void DryRuns::expect(const std::vector<c10::IValue>& values, bool may_follow_sizes,
                     std::vector<Series>& known) {
  Expectation& made = expectations_.emplace_back();
  std::optional<SizeFit> fit;
  if (values[0].isDouble()) {
    std::vector<double> reals(values.size());
    std::ranges::transform(values, reals.begin(), &c10::IValue::toDouble);
    fit = fit_real(reals, known);
  } else {
    Series series(values.size());
    std::ranges::transform(values, series.begin(), &c10::IValue::toInt);
    made.seen = series[0];
    if (const auto same = std::ranges::find(known, series); same != known.end()) {
      fit = SizeFit{{.size = same - known.begin()}};
    } else if (std::ranges::count(series, series[0]) == std::ssize(series)) {
      fit = SizeFit{{series[0]}};
    } else {
      if (may_follow_sizes) fit = fit_whole(series, known);
      made.is_new = true;
      known.push_back(std::move(series));
    }
  }
  if (fit) made.formula = std::move(fit->formula);
}

bool DryRuns::are_faithful() const {
  const Probe* dearest =
      std::ranges::max(probes_, {}, [](const Probe* one) { return one->trace.cost; });
  return run(probes_[0]->sizes).kind == DryOutcome::Kind::as_foretold &&
         run(dearest->sizes).kind == DryOutcome::Kind::as_foretold;
}

DryOutcome DryRuns::run(const AxisSizes& sizes) const {
  Performance performance(*this, sizes);
  const RandomScope same_numbers;
  try {
    std::vector<at::Tensor> inputs;
    for (size_t i = 0; i < space_.examples.size(); ++i) {
      const at::Tensor& example = space_.examples[i];
      inputs.push_back(
          hollow_tensor(space_.shape_of(i, sizes), example.scalar_type())
              .set_requires_grad(subject_.inputs_require_grad && example.is_floating_point()));
    }
    const at::AutoGradMode mode(subject_.enables_gradients);
    Value result;
    graph::intercept_above_autograd(
        [&](const c10::OperatorHandle& op, torch::jit::Stack& stack,
            c10::function_ref<void()> run_kernel) { performance.intercept(op, stack, run_kernel); },
        [&] { result = subject_.call(inputs); });
    std::vector<c10::IValue> outputs;
    for_each_tensor(result, [&](const at::Tensor& tensor) { outputs.emplace_back(tensor); });
    if (performance.is_as_foretold(std::nullopt, outputs)) return {DryOutcome::Kind::as_foretold};
  } catch (const std::exception&) {
    if (performance.difference.empty()) return {DryOutcome::Kind::throws};
  }
  return {DryOutcome::Kind::differs, performance.difference};
}

}  // namespace firesteel::detail::exporting

#include "firesteel/backends/xla/aten/registry.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "firesteel/backends/xla/aten/base_ops.h"
#include "firesteel/backends/xla/aten/fallback.h"
#include "firesteel/backends/xla/aten/kernel.h"

namespace firesteel::detail::xla {
namespace {

using c10::OperatorHandle;

struct Registry {
  std::set<std::string> names;
  std::vector<std::string> unregistered;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

c10::ArrayRef<c10::Argument> inputs_of(const OperatorHandle& op) {
  const auto& arguments = op.schema().arguments();
  return {arguments.data(),
          arguments.size() - std::ranges::count_if(arguments, &c10::Argument::is_out)};
}

// An XLA kernel would hide the decomposition through which such an operator is differentiated.
bool decomposes_above_autograd(const OperatorHandle& op) {
  return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
}

bool is_form_of(const OperatorHandle& form, const OperatorHandle& functional) {
  const auto same_type = [](const c10::Argument& a, const c10::Argument& b) {
    return *a.type() == *b.type();
  };
  const auto& results = form.schema().returns();
  return !results.empty() && results.size() == functional.schema().returns().size() &&
         std::ranges::all_of(results, is_written) &&
         std::ranges::equal(inputs_of(form), inputs_of(functional), same_type) &&
         !decomposes_above_autograd(form);
}

}  // namespace

void register_kernels(torch::Library& library, const Lowerings& lowerings) {
  auto& [names, unregistered] = registry();
  for (std::string& name : register_base_operators(library)) names.insert(std::move(name));
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::unordered_multimap<std::string, c10::OperatorName> overloads;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames())
    overloads.emplace(name.name, name);

  const auto install = [&](const OperatorLowering& lowering, const OperatorHandle& form,
                           bool is_pointwise) {
    const auto [name, is_new] = names.insert(c10::toString(form.operator_name()));
    if (is_new) {
      library.impl(name->c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(
                       std::make_unique<LoweredKernel>(lowering, form, is_pointwise)));
    }
    return is_new;
  };
  std::vector<std::pair<const OperatorLowering*, OperatorHandle>> installed;
  for (const OperatorLowering& lowering : lowerings.all) {
    const std::string_view name = lowering.name;
    const size_t dot = std::min(name.find('.'), name.size());
    const auto op =
        dispatcher.findSchema({concat("aten::", name.substr(0, dot)),
                               std::string(name.substr(std::min(dot + 1, name.size())))});
    if (!op) {
      unregistered.push_back(concat(name, ": no such operator"));
    } else if (decomposes_above_autograd(*op)) {
      unregistered.push_back(concat(name, ": it is a composite"));
    } else if (lowering.arity != inputs_of(*op).size() &&
               lowering.arity != op->schema().arguments().size()) {
      unregistered.push_back(concat(name, ": the schema is ", op->schema()));
    } else if (!install(lowering, *op, op->hasTag(at::Tag::pointwise))) {
      unregistered.push_back(concat(name, ": lowered twice"));
    } else if (std::ranges::none_of(op->schema().returns(), is_written)) {
      installed.emplace_back(&lowering, *op);
    }
  }
  for (const auto& [lowering, op] : installed) {
    for (const char* suffix : {"", "_"}) {
      const auto [first, last] = overloads.equal_range(op.operator_name().name + suffix);
      for (const auto& [base, name] : std::ranges::subrange(first, last)) {
        const auto form = dispatcher.findSchema(name);
        if (form && is_form_of(*form, op)) install(*lowering, *form, op.hasTag(at::Tag::pointwise));
      }
    }
  }
}

std::vector<std::string> lowered_operators() {
  std::set<std::string> names = registry().names;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (op && op->hasTag(at::Tag::core) && is_composite(*op)) names.insert(c10::toString(name));
  }
  return {names.begin(), names.end()};
}

const std::vector<std::string>& unregistered_lowerings() { return registry().unregistered; }

}  // namespace firesteel::detail::xla

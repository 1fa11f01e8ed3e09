#include "firesteel/data/collate.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/core/refusal.h"

namespace firesteel::detail {
namespace {

// Integers beside reals are reals, since JSON writes 1.0 as 1.
Value stack_values(Value::List values) {
  using enum Value::Kind;
  const auto all = [&](auto... kinds) {
    return std::ranges::all_of(values,
                               [&](const Value& v) { return ((v.kind() == kinds) || ...); });
  };
  const bool has_tensor =
      std::ranges::any_of(values, [](const Value& v) { return v.kind() == tensor; });
  const bool are_bools = all(boolean);
  const bool are_integers = all(integer);
  const bool are_reals = all(integer, real);
  const bool are_dicts = all(dict);
  Value column = std::move(values);
  if (has_tensor) return stack_samples(column.as<std::vector<at::Tensor>>());
  if (are_bools) return DefaultCollate()(column.as<std::vector<bool>>());
  if (are_integers) return DefaultCollate()(column.as<std::vector<int64_t>>());
  if (are_reals) return DefaultCollate()(column.as<std::vector<double>>());
  if (are_dicts) return stack_named(column.as<std::vector<Dict>>());
  return column;
}

std::string names_in(const Dict& sample) {
  std::vector<std::string> names;
  for (const auto& entry : sample) names.push_back(entry.first);
  return concat('{', quoted_list(std::move(names)), '}');
}

}  // namespace

at::Tensor stack_samples(at::TensorList samples) {
  const auto form = [](const at::Tensor& tensor) {
    return tensor.defined() ? concat(tensor.scalar_type(), ' ', tensor.sizes()) : "undefined";
  };
  if (samples.empty()) fail("DefaultCollate", "expected at least one sample, got none");
  const at::Tensor& first = samples[0];
  for (const at::Tensor& sample : samples) {
    if (sample.defined() != first.defined() ||
        (sample.defined() &&
         (sample.sizes() != first.sizes() || sample.dtype() != first.dtype()))) {
      fail("DefaultCollate", "expected samples of one shape and type, got ", form(first), " and ",
           form(sample), "; ",
           sample.defined() && first.defined() && sample.dtype() != first.dtype()
               ? "convert them, as transforms::to_float does images of 8 and 16 bits"
               : "resize or pad them",
           ", or give the loader a collate function");
    }
  }
  return first.defined() ? at::stack(samples) : at::Tensor();
}

std::vector<at::Tensor> stack_fields(const std::vector<std::vector<at::Tensor>>& samples) {
  std::vector<std::vector<at::Tensor>> fields(samples.empty() ? 0 : samples[0].size());
  for (const auto& sample : samples) {
    if (sample.size() != fields.size()) {
      fail("DefaultCollate", "expected samples with the same number of tensors, got ",
           fields.size(), " and ", sample.size());
    }
    for (size_t i = 0; i < fields.size(); ++i) fields[i].push_back(sample[i]);
  }
  std::vector<at::Tensor> batch;
  batch.reserve(fields.size());
  for (const auto& field : fields) batch.push_back(stack_samples(field));
  return batch;
}

Dict stack_named(const std::vector<Dict>& samples) {
  const NestingGuard guard;
  if (samples.empty()) fail("DefaultCollate", "expected at least one sample, got none");
  for (const Dict& sample : samples) {
    const auto has = [&](const Dict::Entry& entry) { return sample.contains(entry.first); };
    if (sample.size() != samples[0].size() || !std::ranges::all_of(samples[0], has)) {
      fail("DefaultCollate", "expected samples with the same names, got ", names_in(samples[0]),
           " and ", names_in(sample));
    }
  }
  Dict batch;
  for (const auto& entry : samples[0]) {
    Value::List values;
    values.reserve(samples.size());
    for (const Dict& sample : samples) values.push_back(sample.at(entry.first));
    try {
      batch[entry.first] = stack_values(std::move(values));
    } catch (const Error& error) {
      throw Error(concat(error.what(), " (in ", in_quotes(entry.first), ')'));
    }
  }
  return batch;
}

at::Tensor stack_numbers(const std::vector<int64_t>& numbers, at::ScalarType type) {
  return at::tensor(numbers, at::kLong).to(type);
}

at::Tensor stack_numbers(const std::vector<double>& numbers, at::ScalarType type) {
  return at::tensor(numbers, at::kDouble).to(type);
}

}  // namespace firesteel::detail

#include "firesteel/exporter/trace/call_outline.h"

namespace firesteel::detail::exporting {
namespace {

void add_numbers(const c10::IValue& value, std::vector<c10::IValue>& numbers) {
  if (value.isInt() || value.isDouble()) numbers.push_back(value);
  if (value.isBool()) numbers.emplace_back(value.toBool() ? 1 : 0);
  if (value.isList()) {
    numbers.emplace_back(std::ssize(value.toListRef()));
    for (const c10::IValue& item : value.toListRef()) add_numbers(item, numbers);
  }
  if (value.isTensor() && value.toTensor().defined()) {
    for (const int64_t size : value.toTensor().sizes()) numbers.emplace_back(size);
  }
}

ResultForm form_of(const c10::IValue& value, std::vector<int64_t>& sizes) {
  if (value.isInt()) {
    sizes.push_back(value.toInt());
    return {ResultForm::Kind::integer};
  }
  if (value.isList()) {
    ResultForm list{ResultForm::Kind::list};
    for (const c10::IValue& item : value.toListRef()) list.items.push_back(form_of(item, sizes));
    return list;
  }
  if (!value.isTensor() || !value.toTensor().defined()) return {.value = value};
  const at::Tensor& tensor = value.toTensor();
  sizes.insert(sizes.end(), tensor.sizes().begin(), tensor.sizes().end());
  return {ResultForm::Kind::tensor, {}, tensor.scalar_type(), tensor.dim(), tensor.requires_grad()};
}

}  // namespace

bool is_outlined(const graph::LiveCall& call) {
  return !call.is("aten::slice") && !call.is("aten::alias") && !call.is("aten::contiguous");
}

std::vector<c10::IValue> numbers_in(c10::ArrayRef<c10::IValue> arguments) {
  std::vector<c10::IValue> numbers;
  for (const c10::IValue& argument : arguments) add_numbers(argument, numbers);
  return numbers;
}

void outline_results(OutlinedCall& call, c10::ArrayRef<c10::IValue> results) {
  for (const c10::IValue& result : results)
    call.results.push_back(form_of(result, call.result_sizes));
}

}  // namespace firesteel::detail::exporting

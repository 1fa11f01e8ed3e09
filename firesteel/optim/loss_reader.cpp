#include "firesteel/optim/loss_reader.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/graph/watch/operator_watch.h"
#include "firesteel/graph/watch/tensor_watch.h"
#include "firesteel/optim/loss_watch.h"

namespace firesteel::detail {
namespace {

bool is_one_of(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// As [N, 1] and [N] do, or [N, 1, H, W] and [N, H, W].
bool differ_in_ones(at::IntArrayRef a, at::IntArrayRef b) {
  const auto without_ones = [](at::IntArrayRef sizes) {
    at::DimVector kept;
    std::ranges::remove_copy(sizes, std::back_inserter(kept), 1);
    return kept;
  };
  return a != b && without_ones(a) == without_ones(b);
}

// Looks for an operator that pairs each prediction with every target. It hides LibTorch's warning
// of that.
class BroadcastWatch final : public OperatorWatch, c10::WarningHandler {
 public:
  BroadcastWatch(const at::Tensor& y_pred, const at::Tensor& y) : y_pred_(y_pred), y_(y) {}

  bool has_seen = false;

 private:
  // A tensor belongs to the side that it was computed from, as long as it has that side's shape.
  void before(const OperatorCall& call) override {
    if (!call.is_outermost) return;
    reads_prediction_ = reads_target_ = false;
    for (const c10::IValue& argument : call.arguments) {
      for (const c10::IValue& item :
           argument.isList() ? argument.toListRef() : c10::ArrayRef(argument)) {
        if (!item.isTensor() || !item.toTensor().defined()) continue;
        const at::Tensor& tensor = item.toTensor();
        reads_prediction_ |=
            tensor.sizes() == y_pred_.sizes() && predictions_.contains(storage_id(tensor));
        reads_target_ |= tensor.sizes() == y_.sizes() && targets_.contains(storage_id(tensor));
      }
    }
    has_seen |=
        reads_prediction_ && reads_target_ && !call.has("ignore_index") &&
        (call.has("reduction") ||
         is_one_of(call.signature.name, {"broadcast_tensors", "sub", "rsub", "add", "mul", "div"}));
  }

  void after(c10::ArrayRef<c10::IValue> results) override {
    if (reads_prediction_ == reads_target_ || results.size() != 1 || !results[0].isTensor()) return;
    (reads_prediction_ ? predictions_ : targets_)
        .insert(storage_id(held_.emplace_back(results[0].toTensor())));
  }

  void process(const c10::Warning& warning) override {
    if (!has_seen && warning.msg().find("target size") == std::string::npos)
      outer_->process(warning);
  }

  at::Tensor y_pred_, y_;
  StorageSet predictions_{storage_id(y_pred_)};
  StorageSet targets_{storage_id(y_)};
  std::vector<at::Tensor> held_;  // So that no other tensor gets their addresses.
  bool reads_prediction_ = false;
  bool reads_target_ = false;
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard handling_{this};
};

LossReader::Reading read_loss(c10::function_ref<at::Tensor()> loss, bool wants_count) {
  if (!wants_count) return {loss()};
  LossWatch watch;
  const at::Tensor value = loss();
  watch.stop();
  const LossWatch::LossCall* const call = watch.call_behind(value);
  return {value, call != nullptr ? call->count(value) : std::nullopt};
}

}  // namespace

LossReader::Reading LossReader::read(c10::function_ref<at::Tensor()> loss, const at::Tensor* y_pred,
                                     at::Tensor* y, bool wants_count) {
  const bool may_broadcast = y_pred != nullptr && y != nullptr && y_pred->defined() &&
                             y->defined() && !y_pred->is_nested() && !y->is_nested() &&
                             differ_in_ones(y_pred->sizes(), y->sizes());
  const bool is_probed = may_broadcast && !broadcasts_;
  if (is_probed) {
    BroadcastWatch watch(*y_pred, *y);
    Reading reading = read_loss(loss, wants_count);
    broadcasts_ = watch.has_seen;
    if (!watch.has_seen) return reading;
  }
  if (may_broadcast && *broadcasts_) *y = y->reshape(y_pred->sizes());
  Reading reading = read_loss(loss, wants_count);
  reading.is_second_call = is_probed;
  return reading;
}

}  // namespace firesteel::detail

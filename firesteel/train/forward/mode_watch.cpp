#include "firesteel/train/forward/mode_watch.h"

#include <algorithm>

#include "firesteel/core/error.h"

namespace firesteel::detail {

std::string ModeWatch::finish(at::TensorList inputs, bool any_write) {
  stop();
  std::string sign = sign_of_training(inputs, any_write);
  if (!sign.empty()) undo();
  return sign;
}

std::string ModeWatch::sign_of_training(at::TensorList inputs, bool any_write) const {
  const StorageSet of_batch = storages_of(inputs);
  const std::vector<Use> written = writes();
  if (std::ranges::any_of(written, &Use::is_statistic))
    return "updates the running statistics of a norm";
  for (const Use& use : written) {
    if (!any_write || !dropout_.empty() || use.is_overwritten ||
        of_batch.contains(storage_id(use.tensor)))
      continue;
    return concat("changes a tensor of shape ", use.tensor.sizes());
  }
  return dropout_.empty() ? "" : concat("draws random masks in ", dropout_);
}

void ModeWatch::before(const OperatorCall& call) {
  TensorWatch::before(call);
  const auto is_set = [&](const char* name) { return call[name].isBool() && call[name].toBool(); };
  const auto drops = [&](const char* name) {
    return call[name].isDouble() && call[name].toDouble() > 0;
  };
  const bool is_random =
      (is_set("train") &&
       (drops("p") || (drops("dropout") && call["num_layers"] != c10::IValue(1)))) ||
      drops("dropout_p") || (is_set("training") && call.has("generator"));
  if (is_random && dropout_.empty()) dropout_ = call.signature.name;
}

}  // namespace firesteel::detail

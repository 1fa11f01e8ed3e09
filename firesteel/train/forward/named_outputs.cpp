#include "firesteel/train/forward/named_outputs.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/core/text.h"
#include "firesteel/engine/access.h"
#include "firesteel/graph/watch/tensor_watch.h"
#include "firesteel/metrics/step_notes.h"
#include "firesteel/optim/loss_watch.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kStep = "Supervised step";

at::Tensor tensor_or_none(const Value* value) {
  return value != nullptr && value->kind() == Value::Kind::tensor ? value->as<at::Tensor>()
                                                                  : at::Tensor();
}

bool is_one_number(const Dict::Entry& entry) {
  const at::Tensor tensor = tensor_or_none(&entry.second);
  return tensor.defined() && tensor.dim() == 0;
}

std::string listed(const Dict& named) {
  std::string text;
  for (const auto& [name, value] : named) {
    text += concat(text.empty() ? "'" : ", '", printable(name), "'");
    if (const at::Tensor tensor = tensor_or_none(&value); tensor.defined())
      text += concat(" of shape ", tensor.sizes());
  }
  return text.empty() ? "none" : text;
}

Value::List by_position(const Value& value) {
  if (value.kind() == Value::Kind::list) return value.as<Value::List>();
  return value.is_null() ? Value::List() : Value::List{value};
}

// A model that returns nothing but one number returns its loss, whatever the name.
at::Tensor loss_named(const Dict& outputs, const std::string& name) {
  if (outputs.contains(name)) return tensor_or_none(outputs.find(name));
  const bool is_alone = name == "loss" && outputs.size() == 1 && is_one_number(*outputs.begin());
  return is_alone ? outputs.begin()->second.as<at::Tensor>() : at::Tensor();
}

// Also sees whether the model reads `y`.
class OwnLossWatch final : public LossWatch {
 public:
  explicit OwnLossWatch(const at::Tensor& y) : y_(y.defined() ? storage_id(y) : nullptr) {}

  bool has_read_y = false;

 private:
  void before(const OperatorCall& call) override {
    LossWatch::before(call);
    if (has_read_y || y_ == nullptr || !call.is_outermost) return;
    has_read_y = std::ranges::any_of(call.arguments, [&](const c10::IValue& argument) {
      return argument.isTensor() && storage_id(argument.toTensor()) == y_;
    });
  }

  StorageId y_;
};

// The labels and the scores that a loss operator was given, with the batch's dimension back in
// front: [N, ...] and [N, C, ...].
std::pair<at::Tensor, at::Tensor> as_scored(const LossWatch::LossCall& call,
                                            const OutputRequest& request) {
  at::Tensor scores = call.input.detach();
  at::Tensor labels = call.target.detach();
  if (!call.has_labels()) return {scores, labels};
  if (call.ignored != -100) labels = labels.to(at::kLong).masked_fill(labels == call.ignored, -100);
  const int64_t rows = labels.numel();
  if (labels.dim() != 1 || rows <= request.samples || request.samples < 1 ||
      rows % request.samples != 0) {
    return {scores, labels};
  }
  const bool has_shape_of_y = request.y.defined() && request.y.numel() == rows;
  labels = has_shape_of_y ? labels.view(request.y.sizes()) : labels.view({request.samples, -1});
  return {scores.unflatten(0, labels.sizes()).movedim(-1, 1), labels};
}

Dict describe_count(const std::optional<Count>& count) {
  if (!count) return {};
  return {{"count", count->tensor.defined() ? Value(count->tensor) : Value(count->number)},
          {"is_sum", count->is_sum}};
}

Count count_in(const Dict& described, const Count& otherwise) {
  if (!described.contains("count")) return otherwise;
  if (described.get<bool>("is_sum")) return Count::of_sum();
  const at::Tensor tensor = tensor_or_none(described.find("count"));
  return tensor.defined() ? Count(tensor) : Count(described.get<double>("count"));
}

at::Tensor token_ids_in(const StepFacts& facts) {
  at::Tensor ids;
  if (facts.x.kind() == Value::Kind::dict && facts.x.as<Dict>().contains("labels")) {
    const Dict& x = facts.x.as<Dict>();
    const auto first =
        std::ranges::find_if(x, [](const Dict::Entry& entry) { return entry.first != "labels"; });
    ids = tensor_or_none(x.contains("input_ids") || first == x.end() ? x.find("input_ids")
                                                                     : &first->second);
  } else if (facts.summary.contains("losses")) {
    ids = tensor_or_none(&facts.x);
  }
  const bool may_be_copied = ids.defined() && facts.y.defined() && ids.dim() == 2 &&
                             !ids.is_floating_point() && ids.sizes() == facts.y.sizes();
  return may_be_copied ? ids : at::Tensor();
}

}  // namespace

std::pair<Dict, at::Tensor> split_named(Dict batch) {
  const char* const name = batch.contains("target") ? "target" : "labels";
  at::Tensor y = batch.contains(name) ? batch.get<at::Tensor>(name) : at::Tensor();
  if (batch.contains("target")) batch.erase("target");
  return {std::move(batch), std::move(y)};
}

void require_target(const Dict& x, const at::Tensor& y) {
  if (y.defined()) return;
  fail(kStep, "expected 'target' or 'labels' in the batch, for the loss function, got ", listed(x),
       "; if the model computes its own loss, use fs::ModelLoss()");
}

Dict call_fixed(const FixedModel& model, c10::function_ref<Dict(const Dict&)> forward,
                const Value& x, const Value& y, LossPlace place) {
  const std::vector<std::string> names = model.input_names();
  const auto takes = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  Dict inputs;
  bool gives_y = false;
  if (x.kind() == Value::Kind::dict) {
    inputs = x.as<Dict>();
    if (place != LossPlace::in_model && !takes("labels") && inputs.contains("labels"))
      inputs.erase("labels");
    for (const char* name : {"target", "labels"}) {
      if (gives_y || !takes(name) || inputs.contains(name) || y.is_null()) continue;
      inputs[name] = y;
      gives_y = true;
    }
  } else {
    Value::List all = by_position(x);
    const Value::List targets = by_position(y);
    gives_y = !targets.empty() && all.size() + targets.size() == names.size();
    if (gives_y) all.insert(all.end(), targets.begin(), targets.end());
    for (size_t i = 0; i < all.size(); ++i) inputs[concat(i)] = all[i];
  }
  Dict outputs = forward(inputs);
  if (gives_y && place != LossPlace::in_model && !outputs.contains("loss") &&
      std::ranges::none_of(outputs, is_one_number)) {
    fail(kStep, "expected a batch with the model's ", names.size(), " inputs and then a target,",
         " but the target had to serve as an input, and the model returns no loss");
  }
  return outputs;
}

at::Tensor prediction_in(const Dict& outputs, std::string_view loss) {
  if (at::Tensor logits = tensor_or_none(outputs.find("logits")); logits.defined()) return logits;
  at::Tensor number;
  for (const auto& [name, value] : outputs) {
    if (name == loss || name == "loss") continue;
    at::Tensor first;
    Value copy = value;
    visit_tensors(copy, [&](const at::Tensor& one) { first = first.defined() ? first : one; });
    if (first.defined() && first.dim() > 0) return first;
    if (!number.defined()) number = first;
  }
  return number;
}

at::Tensor require_prediction_in(const Dict& outputs) {
  at::Tensor prediction = prediction_in(outputs);
  if (prediction.defined()) return prediction;
  fail(kStep, "expected a prediction among the model's outputs, got ", listed(outputs),
       "; to train on the model's own loss, use fs::ModelLoss()");
}

bool has_several_predictions(const Dict& outputs) {
  int count = 0;
  Value all = outputs;
  visit_tensors(all, [&](const at::Tensor& one) { count += one.defined() && one.dim() > 0; });
  return count > 1 && !outputs.contains("logits");
}

OutputReading read_outputs(c10::function_ref<Dict()> model, const OutputRequest& request) {
  OwnLossWatch watch(request.y);
  const Dict outputs = model();
  watch.stop();
  const std::string name = request.loss.value_or("loss");
  OutputReading reading{loss_named(outputs, name)};
  if (request.loss && (!reading.loss.defined() || reading.loss.numel() != 1)) {
    fail("ModelLoss", "expected the model to return one number named '", printable(name), "', got ",
         listed(outputs),
         "; give the model its labels, name another output as in fs::ModelLoss(\"0\"), or use a",
         " loss function");
  }

  const auto count_of = [&](const at::Tensor& loss) {
    const LossWatch::LossCall* const call = watch.call_behind(loss);
    return call != nullptr && request.wants_count ? call->count(loss) : std::nullopt;
  };
  Dict losses;
  at::Tensor main = reading.loss;
  if (request.loss) {
    reading.count = count_of(reading.loss);
    losses[name] = describe_count(reading.count);
  } else {
    const auto add = [&](const std::string& key, const at::Tensor& loss) {
      Dict described = describe_count(count_of(loss));
      described["value"] = loss;
      losses[key] = std::move(described);
      if (!main.defined()) main = loss;
    };
    if (main.defined() && main.numel() == 1) add(name, main);
    for (const Dict::Entry& entry : outputs) {
      if (entry.first != name && is_one_number(entry))
        add(entry.first, entry.second.as<at::Tensor>());
    }
  }

  at::Tensor y_pred = prediction_in(outputs, name);
  const bool has_scores = y_pred.defined() && y_pred.dim() > 0;
  const bool scores_tokens = has_scores && y_pred.dim() == 3;
  bool is_per_token = false;
  const LossWatch::LossCall* const call = losses.empty() ? nullptr : watch.call_behind(main);
  const bool knows_y = request.loss || !request.y.defined() || watch.has_read_y;
  if (call != nullptr && call->target.defined() && knows_y &&
      (has_scores
           ? call->has_labels() && (y_pred.dim() > 2 || y_pred.sizes() == call->input.sizes())
           : !request.has_own_prediction)) {
    auto [scores, labels] = as_scored(*call, request);
    is_per_token = call->has_labels() && (scores_tokens || scores.dim() == 3);
    if (!request.has_own_prediction && (!has_scores || y_pred.dim() > 2)) y_pred = scores;
    reading.summary["y"] = labels;
  }
  const bool keeps = request.keeps_prediction && (request.keeps_token_scores || !is_per_token);
  if (keeps && y_pred.defined())
    reading.summary["y_pred"] = y_pred.requires_grad() ? y_pred.detach() : y_pred;
  if (!losses.empty()) reading.summary["losses"] = std::move(losses);
  return reading;
}

SupervisedOutput standard_output(EngineBase& engine, const StepFacts& facts) {
  const auto notes = part_of<StepNotes>(engine);
  SupervisedOutput output{facts.loss, tensor_or_none(facts.summary.find("y_pred")), facts.y};
  notes->is_as_scored = facts.summary.contains("y");
  if (notes->is_as_scored) output.y = facts.summary.get<at::Tensor>("y");
  notes->y = output.y;
  notes->token_ids = notes->is_as_scored ? at::Tensor() : token_ids_in(facts);
  notes->losses.clear();
  if (!facts.summary.contains("losses")) return output;
  for (const auto& [name, entry] : facts.summary.get<Dict>("losses")) {
    const Dict& described = entry.as<Dict>();
    const at::Tensor value = facts.loss.defined() ? facts.loss : described.get<at::Tensor>("value");
    notes->losses.push_back({name, value, count_in(described, facts.count)});
    if (name == "loss") output.loss = value;
  }
  return output;
}

MetricNeeds metric_needs(const EngineBase& engine) {
  const auto notes = part_of<StepNotes>(engine);
  return {notes->wants_prediction, notes->wants_losses};
}

}  // namespace firesteel::detail

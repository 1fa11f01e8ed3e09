#include "cli/train/text_model.h"

#include "cli/train/objective.h"

namespace firesteel::cli::train {
namespace {

int64_t short_length(const ExportedTensor& input) {
  constexpr int64_t kFewTokens = 8;
  const ExportedTensor::Size& size = input.sizes.back();
  return std::max(size.min, std::min(kFewTokens, size.max.value_or(kFewTokens)));
}

// A short text whose tokens every vocabulary has.
Dict made_up_batch(const Model& model) {
  Dict batch;
  for (const ExportedTensor& input : model.inputs) {
    at::Tensor row = at::arange(short_length(input));
    if (input.name.ends_with("mask")) {
      row.fill_(1);
    } else if (among(input.name, {"token_type_ids", "segment_ids"})) {
      row.zero_();
    } else if (input.name != "position_ids") {
      row = row.remainder(3) + 3;
    }
    batch[input.name] = row.unsqueeze(0).to(input.dtype);
  }
  return model.trial_batch(batch, 1);
}

// The outputs if one column of an input has another value, or none if the model cannot take that.
std::optional<Dict> outputs_with(const Model& model, Dict batch, const std::string& name,
                                 int64_t column, int64_t value) {
  const at::Tensor changed = batch.get<at::Tensor>(name).clone();
  changed.select(1, column).fill_(value);
  batch[name] = changed;
  try {
    return model.try_on(batch);
  } catch (const std::exception&) {
    return {};
  }
}

// Transformers' causal models shift their labels, and so never read the first.
bool shifts_labels(const Model& model) {
  constexpr int64_t kNoToken = INT32_MAX;
  const Dict batch = made_up_batch(model);
  const auto usual = outputs_with(model, batch, model.labels->name, 0, 3);
  const auto odd = outputs_with(model, batch, model.labels->name, 0, kNoToken);
  return usual && odd && usual->contains(model.loss) &&
         at::equal(usual->get<at::Tensor>(model.loss), odd->get<at::Tensor>(model.loss));
}

// A decoder reads the labels, and a causal model's first prediction knows no later token.
TextTask language_task(const Model& model, const ExportedTensor& tokens) {
  if (!model.prediction) return TextTask::language;
  const Dict batch = made_up_batch(model);
  const auto predicted = [&](const std::string& name, int64_t column, int64_t value) {
    const auto outputs = outputs_with(model, batch, name, column, value);
    return outputs ? outputs->get<at::Tensor>(model.prediction->name).to(at::kFloat) : at::Tensor();
  };
  const at::Tensor usual = predicted(tokens.name, 0, 3);
  const at::Tensor later = predicted(tokens.name, -1, 6);
  if (!usual.defined() || !later.defined() || usual.dim() != 3) return TextTask::language;
  const auto differ = [&](const at::Tensor& a, const at::Tensor& b) {
    return (a - b).abs().max().item<double>() > 1e-5 * usual.abs().max().item<double>();
  };
  if (model.labels) {
    const at::Tensor other = predicted(model.labels->name, 0, 6);
    if (other.defined() && differ(usual, other)) return TextTask::seq2seq;
  }
  if (!differ(usual, later)) return TextTask::language;
  return differ(usual.select(1, 0), later.select(1, 0)) ? TextTask::masked : TextTask::causal;
}

ExportedTensor tokens_of(const Model& model) {
  const std::vector<ExportedTensor> inputs = model.features();
  auto found = std::ranges::find(inputs, "input_ids", &ExportedTensor::name);
  if (found == inputs.end()) found = inputs.begin();
  if (found == inputs.end() || found->sizes.size() != 2 ||
      !c10::isIntegralType(found->dtype, /*includeBool=*/false)) {
    reject("text needs a model that takes tokens of the shape [batch, length], as its first input",
           " or as 'input_ids', and this one takes ", described(model.inputs));
  }
  return *found;
}

}  // namespace

TextModel::TextModel(const Flags& flags, const Model& model) : tokens(tokens_of(model)) {
  if (!model.labels && flags.loss.empty()) {
    reject(
        "the model computes its loss with no input 'labels', so it would learn padding and prompts",
        " too; export it with that input, or give --loss cross_entropy");
  }
  const bool has_token_labels = model.labels && model.labels->sizes.size() == 2 &&
                                model.labels->sizes[1].max != 1 &&
                                !c10::isFloatingType(model.labels->dtype);
  const bool shifts = has_token_labels && shifts_labels(model);
  if (!flags.text.task.empty()) {
    task = std::map<std::string, TextTask>{{"causal", TextTask::causal},
                                           {"masked", TextTask::masked},
                                           {"seq2seq", TextTask::seq2seq},
                                           {"classification", TextTask::classification},
                                           {"regression", TextTask::regression}}
               .at(flags.text.task);
  } else if (among("decoder_input_ids", model.module->input_names())) {
    task = TextTask::seq2seq;
  } else if (shifts) {
    task = TextTask::causal;
  } else if (has_token_labels || (model.prediction && model.prediction->sizes.size() == 3)) {
    task = language_task(model, tokens);
  } else {
    task = wants_numbers(flags, model) ? TextTask::regression : TextTask::classification;
  }

  for (const ExportedTensor& input : model.features()) {
    feeds.push_back({input.name == tokens.name ? "input_ids" : input.name, input});
  }
  // The loader's target is its labels, shifted if they are causal.
  if (model.labels) feeds.push_back({shifts ? "labels" : kTarget, *model.labels});
  if (!flags.loss.empty()) {
    const bool is_whole = among(flags.loss, {"cross_entropy", "nll"});
    feeds.push_back({kTarget, {kTarget, is_whole ? at::kLong : at::kFloat}});
  }
}

std::vector<std::string> TextModel::keys() const {
  std::vector<std::string> keys;
  for (const Feed& feed : feeds) {
    if (!among(feed.key, keys)) keys.push_back(feed.key);
  }
  return keys;
}

Dict TextModel::inputs_of(const Dict& batch) const {
  Dict inputs;
  for (const auto& [key, input] : feeds) {
    inputs[input.name] = shaped_as(batch.get<at::Tensor>(key), input).to(input.dtype);
  }
  return inputs;
}

Dict TextModel::shortened(Dict inputs) const {
  for (const auto& [key, input] : feeds) {
    const at::Tensor tensor = inputs.get<at::Tensor>(input.name);
    const bool is_decoders = task == TextTask::seq2seq &&
                             (key.starts_with("decoder") || key == "labels" || key == kTarget);
    if (tensor.dim() > 1 && !is_decoders)
      inputs[input.name] = tensor.slice(1, 0, short_length(tokens));
  }
  return inputs;
}

}  // namespace firesteel::cli::train

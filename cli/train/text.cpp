// Data that is plain text or JSON Lines.

#include "cli/train/data.h"
#include "cli/train/objective.h"
#include "cli/train/text_model.h"

namespace firesteel::cli::train {
namespace {

TextFields fields_of(const std::vector<std::string>& pairs) {
  TextFields fields;
  const std::map<std::string, std::string*> roles{
      {"text", &fields.text},        {"text_pair", &fields.text_pair},
      {"label", &fields.label},      {"prompt", &fields.prompt},
      {"context", &fields.context},  {"completion", &fields.completion},
      {"messages", &fields.messages}};
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    const auto role = roles.find(pair.substr(0, equals));
    if (equals == std::string::npos || role == roles.end()) {
      reject("expected ROLE=FIELD in --fields, with the role text, text_pair, label, prompt,",
             " context, completion or messages, got '", pair, "'");
    }
    *role->second = pair.substr(equals + 1);
  }
  return fields;
}

std::optional<int64_t> length_for(const ExportedTensor& input, std::optional<int64_t> asked,
                                  int64_t usual, const char* flag) {
  const ExportedTensor::Size& size = input.sizes.back();
  if (asked && size.max && *asked > *size.max) {
    reject(flag, ' ', *asked, " is more than the model's ", described(input), "; export it with",
           " torch.export.Dim.DYNAMIC for that size in dynamic_shapes");
  }
  if (asked || !size.max) return asked;
  return size.is_fixed() ? *size.max : std::min(*size.max, usual);
}

// The input that has the length of a decoder's tokens.
std::optional<ExportedTensor> decoder_input(const TextModel& reader) {
  for (const auto& [key, input] : reader.feeds) {
    if (reader.task == TextTask::seq2seq && input.sizes.size() == 2 &&
        among(key, {"decoder_input_ids", "labels", kTarget})) {
      return input;
    }
  }
  return {};
}

TextOptions text_options(const TextFlags& flags, const TextModel& reader) {
  constexpr int64_t kUsualLength = 512;
  TextOptions options{.task = reader.task,
                      .max_length = length_for(
                          reader.tokens, flags.max_length,
                          kUsualLength * (reader.task == TextTask::causal ? 2 : 1), "--max-length"),
                      .max_target_length = flags.max_target_length,
                      .skip_unlabeled = flags.skip_unlabeled,
                      .fields = fields_of(flags.fields),
                      .separator = flags.separator,
                      .as_chat = flags.as_chat,
                      .classes = flags.classes,
                      .eos_id = flags.eos_id,
                      .pad_id = flags.pad_id,
                      .mask_id = flags.mask_id};
  if (const auto decoder = decoder_input(reader)) {
    options.max_target_length =
        length_for(*decoder, flags.max_target_length, kUsualLength, "--max-target-length");
  }
  if (flags.long_samples == "error") options.long_samples = LongSamples::error;
  if (flags.long_samples == "truncate") options.long_samples = LongSamples::truncate;
  if (flags.long_samples == "skip") options.long_samples = LongSamples::skip;
  if (!flags.chat_template.empty()) options.chat_template = flags.chat_template;
  return options;
}

TextLoaderOptions loader_options(const TextFlags& flags, const TextModel& reader) {
  TextLoaderOptions options{.keys = reader.keys(),
                            .group_by_length = flags.group_by_length,
                            .pack = flags.pack,
                            .decoder_start_id = flags.decoder_start_id};
  if (const auto& size = reader.tokens.sizes[1]; size.is_fixed()) options.lengths = {size.min};
  if (const auto decoder = decoder_input(reader); decoder && decoder->sizes[1].is_fixed()) {
    options.target_lengths = {decoder->sizes[1].min};
  }
  return options;
}

// The largest of some numbers, and the sample that has it.
struct Extreme {
  void note(int64_t number, int64_t index) {
    if (number > value) *this = {number, index};
  }

  int64_t value = -1;
  int64_t sample = 0;
};

Split split_of(const TextDataset& texts, const TextModel& reader, TextLoaderOptions usual,
               const std::string& name) {
  ContentHash hash;
  hash.add(usual.pack);
  Extreme token, label, length, target_length, shortest;
  for (int64_t i = 0; i < texts.size(); ++i) {
    const TextSample sample = texts.get(i);
    for (const auto* ids : {&sample.input_ids, &sample.labels, &sample.token_type_ids}) {
      hash.add(at::tensor(*ids));
    }
    hash.add(sample.value);
    for (const int64_t id : sample.input_ids) token.note(id, i);
    for (const int64_t id : sample.labels) label.note(id, i);
    length.note(std::ssize(sample.input_ids), i);
    target_length.note(std::ssize(sample.labels), i);
    shortest.note(INT32_MAX - std::ssize(sample.input_ids), i);
  }
  const TextOptions& options = texts.options();
  token.note(options.pad_id.value_or(0), 0);
  if (options.task == TextTask::masked) token.note(texts.vocabulary_size() - 1, 0);

  const auto sample = [&](int64_t index, bool pack = false) {
    TextLoaderOptions one = usual;
    one.pack = pack;
    one.seed = 0;
    TextLoader loader(texts.subset(at::tensor({index})), one);
    return reader.inputs_of(*loader.begin());
  };
  // Padding and masking also make tokens, so the largest is put into a batch by hand.
  const Dict largest = reader.shortened(sample(shortest.sample));
  largest.get<at::Tensor>(reader.tokens.name).select(1, 0).fill_(token.value);
  const Dict longest = sample(length.sample, usual.pack);
  std::vector<Trial> trials{
      {c10::str("token ", token.value, ", the largest of ", name), largest,
       "if that is past its vocabulary, give the model's own --tokenizer"},
      {c10::str("the longest sample of ", name, ", of ", length.value, " tokens before padding"),
       longest, "give a --max-length that the model takes"}};
  if (label.value >= 0) {
    trials.push_back(
        {c10::str("the largest label of ", name, ", ", label.value), sample(label.sample)});
  }
  if (options.task == TextTask::seq2seq) {
    trials.push_back(
        {c10::str("the longest target of ", name, ", of ", target_length.value, " tokens"),
         sample(target_length.sample), "give a --max-target-length that the model takes"});
  }

  // A plan is of one step, so that must be the largest.
  if (is_planning()) {
    usual.lengths = {longest.get<at::Tensor>(reader.tokens.name).size(1)};
    if (const auto decoder = decoder_input(reader)) {
      usual.target_lengths = {trials.back().batch.get<at::Tensor>(decoder->name).size(1)};
    }
  }
  const auto batches = [texts, usual](const DataLoaderOptions& given) {
    TextLoaderOptions options = usual;
    options.batch_size = given.batch_size;
    options.shuffle = given.shuffle;
    options.drop_last = given.drop_last;
    options.seed = given.seed;
    return DataLoader<Dict>(TextLoader(texts, options));
  };
  return {name, texts.size(), hash.text(), batches, trials};
}

TextDataset read_texts(const Flags& flags, const std::string& path, const Tokenizer& tokenizer,
                       const TextOptions& options) {
  const TextUnit unit = flags.text.unit == "file"   ? TextUnit::file
                        : flags.text.unit == "line" ? TextUnit::line
                                                    : TextUnit::paragraph;
  return {read_records(path, {.unit = unit, .encoding = flags.encoding}), tokenizer, options};
}

const char* name_of(TextTask task) {
  if (task == TextTask::causal) return "causal";
  if (task == TextTask::masked) return "masked";
  if (task == TextTask::seq2seq) return "seq2seq";
  return task == TextTask::regression ? "regression" : "classification";
}

}  // namespace

Data read_text(const Flags& flags, const Model& model) {
  const TextModel reader(flags, model);
  const Tokenizer tokenizer = load_tokenizer(flags.text.tokenizer);
  const TextLoaderOptions loading = loader_options(flags.text, reader);
  TextOptions options = text_options(flags.text, reader);
  const TextDataset all = [&] {
    try {
      return read_texts(flags, flags.data, tokenizer, options);
    } catch (const Error& error) {
      const bool is_about_length =
          std::string_view(error.what()).find("max_length") != std::string::npos;
      if (!is_about_length || !reader.tokens.sizes[1].is_fixed()) throw;
      reject(error.what(), ". The model takes only ", described(reader.tokens), "; for any length,",
             " export it with torch.export.Dim.DYNAMIC in dynamic_shapes");
    }
  }();
  options = all.options();

  Data data{.prepare = [reader](const Dict& batch) { return reader.inputs_of(batch); },
            .classes = options.classes,
            .description = {{"task", name_of(options.task)}, {"max_length", *options.max_length}},
            .is_text = true};
  if (flags.validation_fraction > 0) {
    const std::vector<at::Tensor> rows = split_rows(flags, all.size());
    data.training = split_of(all.subset(rows[0]), reader, loading, flags.data);
    data.validation = split_of(all.subset(rows[1]), reader, loading, held_out_name(flags));
    return data;
  }
  data.training = split_of(all, reader, loading, flags.data);
  if (!flags.validation.empty()) {
    data.validation = split_of(read_texts(flags, flags.validation, tokenizer, options), reader,
                               loading, flags.validation);
  }
  return data;
}

}  // namespace firesteel::cli::train

#include "cli/train/flags.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "cli/commands.h"

namespace firesteel::cli {
namespace {

// Adds flags to one group of the help.
class FlagGroup {
 public:
  FlagGroup(CLI::App& command, const char* name) : command_(command), name_(name) {}

  template <class T>
  CLI::Option* value(const char* name, T& value, const char* type, const char* help) {
    return command_.add_option(name, value, help)->group(name_)->option_text(type)->take_last();
  }

  template <class T>
  CLI::Option* count(const char* name, T& count, const char* help, int least = 1) {
    return value(name, count, "N", help)->check(CLI::Range(least, INT32_MAX));
  }

  template <class T>
  CLI::Option* number(const char* name, T& number, double below, const char* help) {
    return value(name, number, "X", help)->check([below](const std::string& text) -> std::string {
      const double given = std::strtod(text.c_str(), nullptr);
      if (given >= 0 && given < below) return "";
      return (below == 1 ? "expected a number from 0 to below 1, got "
                         : "expected a number of at least 0, got ") +
             text;
    });
  }

  CLI::Option* choice(const char* name, std::string& choice, const std::vector<std::string>& all,
                      const char* help) {
    return value(name, choice, "NAME", help)->check(CLI::IsMember(all));
  }

  template <class T>
  CLI::Option* list(const char* name, std::vector<T>& items, const char* type, const char* help) {
    return value(name, items, type, help)->delimiter(',')->allow_extra_args(false)->take_all();
  }

  CLI::Option* flag(const char* name, bool& flag, const char* help) {
    return command_.add_flag(name, flag, help)->group(name_);
  }

 private:
  CLI::App& command_;
  const char* name_;
};

constexpr double kAnyNumber = 1e30;

void add_run_flags(FlagGroup add, train::Flags& flags) {
  add.value("--data", flags.data, "PATH",
            "A .safetensors, .npz or CSV file, a folder of images, or text with --tokenizer")
      ->required();
  CLI::Option* const validation =
      add.value("--validation", flags.validation, "PATH", "Data of the same kind, to measure on");
  add.number("--validation-fraction", flags.validation_fraction, 1,
             "Set this share of --data aside for that, such as 0.1")
      ->excludes(validation);
  add.choice("--loss", flags.loss,
             {"cross_entropy", "nll", "mse", "l1", "huber", "binary_cross_entropy",
              "binary_cross_entropy_with_logits"},
             "cross_entropy, nll, mse, l1, huber, binary_cross_entropy or"
             " binary_cross_entropy_with_logits; by default the model's own output `loss`");
  add.value("--out", flags.out, "FOLDER",
            "For checkpoints, logs and results; runs/MODEL by default");
  add.count("--epochs", flags.epochs, "Passes over the data; 3 by default");
  add.count("--batch-size", flags.batch_size,
            "Samples, shared by all ranks and replicas; 32 by default, and 8 for text");
  add.count("--accumulate", flags.accumulate, "Batches for each optimizer step; 1 by default");
  add.value("--device", flags.device, "NAME",
            "auto (the default), cpu, cuda, xla or tpu, with an optional :INDEX");
  add.choice("--amp", flags.amp, {"off", "bf16", "fp16"},
             "Mixed precision: off (the default), bf16 or fp16");
  add.value("--seed", flags.seed, "N",
            "For the order of the data, its split and dropout; 0 by default");
  add.value("--encoding", flags.encoding, "NAME", "Of a CSV or text; UTF-8 by default");
  add.flag("--no-shuffle", flags.no_shuffle, "Take the samples in their order");
  add.flag("--drop-last", flags.drop_last, "Leave out an epoch's last batch if it is short");
  add.flag("--no-capture", flags.no_capture, "Run each step anew, and replay no recorded one");
  add.flag("--deterministic", flags.deterministic, "Use only kernels that repeat their results");
}

void add_model_flags(FlagGroup add, train::Flags& flags) {
  add.value("--output", flags.output, "NAME",
            "The output that is the prediction; `logits` by default, or else the first");
  add.value("--program", flags.program, "NAME", "Which program to take from a file with several");
  add.flag("--differentiate-functions", flags.differentiate_functions,
           "Give a Python autograd.Function the derivative of its forward pass");
  add.list("--freeze", flags.freeze, "NAME,...",
           "Layers or parameters that do not learn. A * fits within one part of a name");
  add.list("--train-only", flags.train_only, "NAME,...", "Freeze all but these");
  add.list("--checkpoint-activations", flags.checkpoint_activations, "NAME,...",
           "Layers that run again in the backward pass, to save memory, such as 'model.layers.*'");
}

void add_optimizer_flags(FlagGroup add, train::Flags& flags) {
  add.number("--lr", flags.lr, kAnyNumber,
             "The highest learning rate. By default 1e-3, or 2e-4 for an adapter, or 5e-5 if over"
             " 20 million parameters learn");
  add.choice("--optimizer", flags.optimizer, {"adamw", "adam", "sgd", "adagrad"},
             "adamw (the default), adam, sgd or adagrad");
  add.number("--momentum", flags.momentum, 1, "Of sgd, or Adam's first beta; 0.9 by default");
  add.number("--weight-decay", flags.weight_decay, kAnyNumber,
             "Of all but biases and norms; 0.01 by default for adamw, and else 0");
  add.number("--clip", flags.clip, kAnyNumber,
             "The largest norm of the gradients, or 0 for none; 1 by default for text, and else 0");
  add.choice(
      "--schedule", flags.schedule, {"cosine", "linear", "constant", "plateau"},
      "The rate after the warm-up: cosine (the default) or linear to 0, constant, or plateau");
  add.number("--warmup", flags.warmup, kAnyNumber,
             "The steps in which the rate rises, or below 1 their share; 0.05 by default");
  add.number("--label-smoothing", flags.label_smoothing, 1, "For cross_entropy; 0 by default");
}

void add_result_flags(FlagGroup add, train::Flags& flags) {
  add.value("--monitor", flags.monitor, "METRIC",
            "The validation metric that says which model is best; loss by default");
  add.choice("--keep", flags.keep, {"best", "last"},
             "Which model is the result: best (the default, with validation) or last");
  add.count("--patience", flags.patience, "Stop after this many validations with no gain");
  add.count("--validate-every", flags.validate_every,
            "Iterations between two validations, beside that after each epoch");
  add.count("--checkpoint-every", flags.checkpoint_every,
            "Iterations between two checkpoints, beside that after each epoch; by default those of"
            " 10 minutes");
  add.count("--log-every", flags.log_every,
            "Iterations between two rows of the logs; 50 by default");
  add.value("--mlflow", flags.mlflow, "URL", "Also log to the MLflow server at this address");
  add.flag("--timeline", flags.timeline, "Record timeline.json, for Perfetto");
  add.flag("--no-onnx", flags.no_onnx, "Write no model.onnx");
  add.value("--base-model", flags.base_model, "NAME", "For a PEFT adapter's configuration");
}

void add_table_flags(FlagGroup add, train::TableFlags& flags) {
  add.list("--target", flags.target, "COLUMN,...",
           "What to predict; by default the column target, label or labels, or else the last");
  add.list("--columns", flags.columns, "COLUMN,...", "The inputs, in order; by default all others");
  add.list("--categorical", flags.categorical, "COLUMN,...",
           "Columns of labels that look like numbers. Those of words are found");
  add.value("--missing", flags.missing, "X", "Stands in for a missing input");
  add.list("--missing-marks", flags.missing_marks, "TEXT,...", "What marks a missing value");
  add.choice("--delimiter", flags.delimiter, {",", ";", "|", ":", " ", "tab"},
             "One of , ; | : or a space, or tab. This and the rest are found from the file");
  add.choice("--decimal", flags.decimal, {".", ","}, "The decimal mark");
  add.value("--header", flags.header, "BOOL", "Whether the first line has the columns' names");
  add.count("--skip-lines", flags.skip_lines, "The lines above the table", 0);
  add.count("--skip-last-lines", flags.skip_last_lines, "The lines below it", 0);
  add.value("--keep-empty-rows", flags.keep_empty_rows, "BOOL", "Whether an empty row is a sample");
  add.value("--merge-similar-labels", flags.merge_similar_labels, "BOOL",
            "Whether Oak and oak are one label");
}

void add_image_flags(FlagGroup add, train::ImageFlags& flags) {
  add.list("--image-size", flags.size, "HEIGHT[,WIDTH]",
           "For a model that takes any size; by default the first image's, or at most 224")
      ->check(CLI::Range(1, 1 << 14));
  add.choice("--resize", flags.resize, {"crop", "stretch"},
             "crop (the default) keeps the proportions and takes the middle; or stretch");
  add.list("--mean", flags.mean, "X,...",
           "Subtracted from values of 0 to 1; by default ImageNet's for 3 channels, and else 0");
  add.list("--std", flags.deviation, "X,...",
           "What they are then divided by; by default ImageNet's for 3 channels, and else 1");
  add.list("--augment", flags.augment, "NAME,...", "Any of flip, vertical_flip and crop")
      ->check(CLI::IsMember({"flip", "vertical_flip", "crop"}));
  add.count("--workers", flags.workers, "Threads that read images ahead; 4 by default", 0);
}

void add_text_flags(FlagGroup add, train::TextFlags& flags) {
  add.value("--tokenizer", flags.tokenizer, "NAME",
            "A name on the Hugging Face hub, a folder or a tokenizer.json");
  add.choice("--task", flags.task, {"causal", "masked", "seq2seq", "classification", "regression"},
             "causal, masked, seq2seq, classification or regression; by default the model's");
  add.count("--max-length", flags.max_length,
            "The most tokens of a sample; by default 1024 for causal and else 512, or the model's");
  add.count("--max-target-length", flags.max_target_length, "The same for seq2seq's targets");
  add.choice("--long-samples", flags.long_samples, {"error", "truncate", "skip"},
             "error, truncate or skip; by default plain text is split, and any other is an error");
  add.flag("--skip-unlabeled", flags.skip_unlabeled, "Leave out samples with nothing to learn");
  add.flag("--pack", flags.pack, "Put several samples in each row of a batch");
  add.flag("--group-by-length", flags.group_by_length, "Make batches of samples of like length");
  add.choice("--unit", flags.unit, {"file", "paragraph", "line"},
             "One record of plain text: file (the default), paragraph or line");
  add.list("--fields", flags.fields, "ROLE=FIELD,...",
           "Names the field of text, text_pair, label, prompt, context, completion or messages");
  add.list("--classes", flags.classes, "NAME,...", "The classes in order; sorted by default");
  add.value("--separator", flags.separator, "TEXT", "Goes between a prompt and its completion");
  add.flag("--as-chat", flags.as_chat, "Make a chat of each prompt and its completion");
  add.value("--chat-template", flags.chat_template, "JINJA", "In place of the tokenizer's");
  add.count("--eos-id", flags.eos_id, "The token that ends a text; the tokenizer's by default", 0);
  add.count("--pad-id", flags.pad_id, "The same for the token that pads", 0);
  add.count("--mask-id", flags.mask_id, "The same for the token that hides one", 0);
  add.count("--decoder-start-id", flags.decoder_start_id, "The first of decoder_input_ids", 0);
}

}  // namespace

void add_train_command(CLI::App& app) {
  const auto flags = std::make_shared<train::Flags>();
  CLI::App* const command = app.add_subcommand(
      "train", "Train a model that torch.export has saved. Started again, it resumes");
  command->add_option("MODEL", flags->model, "A .pt2 file")->required();
  add_run_flags({*command, "The run"}, *flags);
  add_model_flags({*command, "The model"}, *flags);
  add_optimizer_flags({*command, "The optimizer"}, *flags);
  add_result_flags({*command, "Validation and results"}, *flags);
  add_table_flags({*command, train::kTableFlags}, flags->table);
  add_image_flags({*command, train::kImageFlags}, flags->images);
  add_text_flags({*command, train::kTextFlags}, flags->text);
  command->footer("Example: firesteel train model.pt2 --data photos --loss cross_entropy");

  command->callback([flags, command] {
    for (const CLI::Option* option : command->parse_order()) {
      flags->given.emplace(option->get_group(), option->get_name());
    }
    if (const int status = train::run(*flags); status != 0) throw CLI::RuntimeError(status);
  });
}

}  // namespace firesteel::cli

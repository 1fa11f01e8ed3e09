#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/checkpoint/saver.h"
#include "firesteel/core/text.h"
#include "firesteel/exported/peft/adapter.h"
#include "firesteel/exporter/export_model.h"

namespace firesteel::cli {
namespace {

using Path = std::filesystem::path;

constexpr const char* kAdapterFile = "adapter_model.safetensors";

struct ExportFlags {
  std::string model;
  std::vector<std::string> words;  // [CHECKPOINT] [OUT]
  std::optional<std::string> checkpoint;
  std::optional<std::string> out;
  std::string under;
  ExportedOptions reading;
  ExportOptions writing;
};

// The newest checkpoint, if the folder has any.
std::optional<Path> checkpoint_in(const Path& folder) {
  if (!is_directory(folder)) return {};
  const std::vector<StoredCheckpoint> all = list_checkpoints(folder);
  if (all.empty()) return {};
  const Value* const score = all.back().info.find("score");
  if (all.size() > 1 && score != nullptr && !score->is_null()) {
    throw Error(c10::str("export: ", folder.string(), " has ", all.size(), " checkpoints that were",
                         " kept for their scores; name one of them"));
  }
  return folder / all.back().name;
}

// The file that has the weights of `path`.
Path weights_at(const Path& path) {
  if (!is_directory(path)) return path;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", kAdapterFile}) {
    if (exists(path / name)) return path / name;
  }
  // Had `firesteel train` ended here, its result would be the best model, or else the last.
  std::optional<Path> found;
  if (exists(path / "run.json")) found = checkpoint_in(path / "best");
  if (!found) found = checkpoint_in(path / "checkpoints");
  if (!found) found = checkpoint_in(path);
  return found.value_or(path);
}

// Returns where they came from, in words.
std::string load_into(const ExportedModule& model, const Path& file, const std::string& under) {
  if (file.filename() == kAdapterFile) {
    load_adapter(file.parent_path(), model,
                 {.under = under.empty() ? std::nullopt : std::optional(under)});
    return file.string();
  }
  const bool is_checkpoint = inspect_weights(file).format != 0;
  const Dict state = is_checkpoint ? load_checkpoint(file, {.map = true}) : load_weights(file);
  const LoadReport report = load_state_dict(model, state, {.under = under});
  return report.under.empty() ? file.string() : c10::str("'", report.under, "' in ", file.string());
}

void export_file(ExportFlags flags) {
  for (std::optional<std::string>* place : {&flags.out, &flags.checkpoint}) {
    if (*place || flags.words.empty()) continue;
    *place = flags.words.back();
    flags.words.pop_back();
  }
  if (!flags.words.empty()) throw CLI::ExtrasError(flags.words);
  if (!flags.out) throw CLI::RequiredError("--out");
  if (!flags.checkpoint && !flags.under.empty())
    throw CLI::RequiresError("--under", "--checkpoint");

  const Path weights = flags.checkpoint ? weights_at(*flags.checkpoint) : Path(flags.model);
  for (const Path& input : {Path(flags.model), weights}) {
    if (std::error_code missing; equivalent(input, *flags.out, missing)) {
      throw Error("export: " + *flags.out +
                  " is a file that this command reads; give another --out");
    }
  }
  const ExportedModule model = load_exported(flags.model, flags.reading);
  const std::string source =
      flags.checkpoint ? load_into(model, weights, flags.under) : flags.model;
  export_model(*flags.out, model, flags.writing);
  std::cout << detail::printable_lines("wrote " + *flags.out + ", with the weights of " + source)
            << '\n';
}

// The library's messages name options as C++ does.
std::string in_flags(std::string message) {
  const std::pair<std::string_view, std::string_view> words[] = {
      {"; pass .strict = false to load the rest", ""},
      {", so pass a .rename that gives the module's names", ""},
      {", or else .rename", ""},
      {"set .dynamic_batch = false (--fixed-batch for firesteel export)", "give --fixed-batch"},
      {" .training = false", " --no-training"},
      {" .differentiate_functions", " --differentiate-functions"},
      {" .input_names", " --input-names"},
      {" .output_names", " --output-names"},
      {" .outputs", " --outputs"},
      {" .axes", " --axes"},
      {" .program", " --program"},
      {" .under", " --under"}};
  for (const auto& [option, flag] : words) {
    if (const size_t at = message.find(option); at != std::string::npos) {
      message.replace(at, option.size(), flag);
    }
  }
  return message;
}

void add_port_flags(CLI::App& command, ExportOptions& options) {
  const auto list = [&](const char* flag, std::vector<std::string>& names, const char* help) {
    command.add_option(flag, names, help)
        ->option_text("NAME,...")
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  list("--outputs", options.outputs, "Keep only these, such as logits, and the inputs they need");
  list("--input-names", options.input_names, "New names for all inputs");
  list("--output-names", options.output_names, "New names for all outputs that are kept");
  const auto name_axes = [&options](const std::vector<std::string>& all) {
    for (const std::string& given : all) {
      const size_t sign = given.find('=');
      if (sign == std::string::npos) {
        throw CLI::ValidationError("--axes", "expected INPUT=NAME,..., got " + given);
      }
      std::vector<std::string>& names = options.axes[given.substr(0, sign)] = {};
      std::istringstream rest(given.substr(sign + 1) + ',');
      for (std::string name; std::getline(rest, name, ',');) names.push_back(name);
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--axes", name_axes, "Name an input's first axes. One with an empty name is fixed")
      ->option_text("INPUT=NAME,...")
      ->allow_extra_args(false);
}

}  // namespace

void add_export_command(CLI::App& app) {
  const auto flags = std::make_shared<ExportFlags>();
  CLI::App& command =
      *app.add_subcommand("export", "Write a .pt2 model with trained weights, as ONNX or as .pt2");
  command.footer("Example: firesteel export model.pt2 --checkpoint runs/model --out model.onnx");
  command.add_option("MODEL", flags->model, "A .pt2 file")->required();
  command.add_option("PATHS", flags->words, "The checkpoint and the file to write, without flags")
      ->option_text("[CHECKPOINT] OUT");
  command.add_option("-o,--out", flags->out, "The file to write, which ends in .onnx or .pt2")
      ->option_text("FILE");
  command
      .add_option_function<std::string>(
          "--checkpoint", [flags](const std::string& path) { flags->checkpoint = path; },
          "A checkpoint, a file of weights, a PEFT adapter or a run's folder; by default MODEL")
      ->option_text("PATH");
  command.add_option("--under", flags->under, "Which weights to take from a file with several")
      ->option_text("NAME");
  command.add_option("--program", flags->reading.program, "Which program to take from MODEL")
      ->option_text("NAME");
  add_port_flags(command, flags->writing);
  command.add_flag_callback(
      "--fixed-batch", [flags] { flags->writing.dynamic_batch = false; },
      "Accept a MODEL that takes only one batch size");
  command.add_flag_callback(
      "--no-training", [flags] { flags->writing.training = false; },
      "Leave the training mode out of a .pt2 file");
  command.add_flag("--differentiate-functions", flags->reading.differentiate_functions,
                   "Give a Python autograd.Function the derivative of its forward pass");
  command.callback([flags] {
    try {
      export_file(*flags);
    } catch (const Error& error) {
      throw Error(in_flags(error.what()));
    }
  });
}

}  // namespace firesteel::cli

#include "cli/train/folder.h"

namespace firesteel::cli::train {
namespace {

bool keeps_files() { return distributed::is_main_process() && !is_planning(); }

// The first thing in the folder that a run would go on from or write over.
std::string work_in(const std::filesystem::path& folder) {
  for (const char* const name : {"checkpoints", "best"}) {
    if (is_directory(folder / name) && !list_checkpoints(folder / name).empty()) return name;
  }
  for (const char* const name : {"model.safetensors", "model.onnx", "adapter_model.safetensors",
                                 "adapter_config.json", "result.json"}) {
    if (exists(folder / name)) return name;
  }
  return "";
}

// A large model has its weights in a second file.
void remove_onnx_in(const std::filesystem::path& folder) {
  remove(folder / "model.onnx");
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("model.onnx.") && name.ends_with(".data")) remove(entry.path());
  }
}

}  // namespace

RunFolder::RunFolder(const Flags& flags, const Data& data)
    : path(flags.out.empty() ? "runs" / std::filesystem::path(flags.model).stem()
                             : std::filesystem::path(flags.out)),
      description_(data.description) {
  if (!keeps_files()) return;
  if (!data.classes.empty()) description_["classes"] = data.classes;
  const Dict loss{
      {"name", flags.loss}, {"output", flags.output}, {"smoothing", flags.label_smoothing}};
  identity_ = {{"model", ContentHash().add_file(flags.model).add(flags.program).text()},
               {"data", ContentHash().add(data.training.hash).add(description_).text()},
               {"validation data", data.validation ? data.validation->hash : ""},
               {"--loss", ContentHash().add(loss).text()},
               {"--monitor", flags.monitor}};

  const std::string work = work_in(path);
  const bool is_marked = exists(path / "run.json");
  const Dict saved = is_marked ? load_json(path / "run.json") : Dict();
  if (!saved.contains("validation data")) {
    const std::string found = is_marked                    ? "run.json"
                              : exists(path / "data.json") ? "data.json"
                                                           : work;
    if (found.empty()) return;
    reject(path.string(), " has '", found, "', which no run of this command has written; give",
           " another --out");
  }
  if (work.empty()) return;
  for (const auto& [name, value] : identity_) {
    if (saved.get<std::string>(name) == value.as<std::string>()) continue;
    reject(path.string(), " holds a run with ", name.ends_with("data") ? "other " : "another ",
           name,
           ", and stays as it is; go on with what that run began with, or give another --out");
  }
}

void RunFolder::claim() const {
  if (!keeps_files()) return;
  save_json(path / "run.json", identity_);
  save_json(path / "data.json", description_);
}

void RunFolder::save_results(const Model& model, const std::optional<AdapterOptions>& adapter,
                             const Dict& result) const {
  if (!keeps_files()) return;
  remove_onnx_in(path);  // An earlier end of this run had other weights.
  if (adapter) save_adapter(path, model.module, *adapter);
  save_safetensors(path / "model.safetensors", state_dict(model.module));
  save_json(path / "result.json", result);
  std::cout << json_text(result) << std::flush;
}

void RunFolder::save_onnx(Model& model) const {
  if (!keeps_files()) return;
  ExportOptions options{.dynamic_batch = !model.batch_sizes().is_fixed()};
  // Without its loss, the model needs no labels.
  for (const ExportedTensor& output : model.module->outputs()) {
    if (output.name != model.loss) options.outputs.push_back(output.name);
  }
  try {
    model.module->to(at::kCPU);
    export_model(path / "model.onnx", model.module, options);
  } catch (const std::exception& error) {
    say("there is no model.onnx: ", cause_of(error));
  }
}

}  // namespace firesteel::cli::train

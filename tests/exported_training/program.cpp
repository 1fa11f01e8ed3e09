// exported_training FOLDER JSON: trains FOLDER/model.pt2 on FOLDER/batches as JSON says, and writes
// the weights to FOLDER/result. It prints what it saw as JSON.

#include <ATen/record_function.h>
#include <firesteel/firesteel.h>

#include <iostream>
#include <nlohmann/json.hpp>

namespace fs = firesteel;
using Json = nlohmann::json;

namespace {

// A replay calls the parts of cross entropy, and never the whole.
int forward_passes = 0;

void count_forward_passes() {
  at::addThreadLocalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
        forward_passes += std::string_view(call.name()) == "aten::cross_entropy_loss" ? 1 : 0;
        return nullptr;
      }));
}

// Each rank takes its own of the batches, whose tensors are named "NUMBER/NAME".
std::vector<fs::Dict> read_batches(const std::filesystem::path& path) {
  std::map<int, fs::Dict> all;
  for (const auto& [name, value] : fs::load_weights(path))
    all[std::stoi(name)][name.substr(name.find('/') + 1)] = value;
  std::vector<fs::Dict> own;
  for (const auto& [number, batch] : all) {
    if (number % fs::distributed::get_world_size() == fs::distributed::get_rank())
      own.push_back(batch);
  }
  return own;
}

fs::TrainerOptions<> options_of(const Json& given) {
  const std::string amp = given.value("amp", "off");
  fs::TrainerOptions<> options{.amp_mode = amp == "off"    ? fs::AmpMode::off
                                           : amp == "bf16" ? fs::AmpMode::bf16
                                                           : fs::AmpMode::fp16,
                               .gradient_accumulation_steps = given.value("window", 1)};
  if (amp == "fp16")
    options.scaler = std::make_shared<fs::GradScaler>(fs::GradScalerOptions{.init_scale = 256});
  if (given.contains("capture")) options.capture = given["capture"].get<bool>();
  return options;
}

// What `changes` holds for this iteration is done after it.
void change(const fs::ExportedModule& model, const Json& changes, fs::EngineBase& trainer) {
  const std::string now = changes.value(std::to_string(trainer.state().iteration), "");
  const std::string layer = now.substr(now.find(' ') + 1);
  if (now == "train" || now == "eval") model.ptr()->train(now == "train");
  if (now == "stop") trainer.terminate();
  if (now.starts_with("freeze")) fs::freeze(model->named_modules()[layer]);
  if (now.starts_with("unfreeze")) fs::unfreeze(model->named_modules()[layer]);
  if (now.starts_with("checkpoint")) model.ptr()->checkpoint_activations({layer});
}

Json train(const std::filesystem::path& folder, const Json& given) {
  const torch::Device device = fs::device(given["device"].get<std::string>());
  fs::ExportedModule model = fs::load_exported(folder / "model.pt2");
  model->to(device);
  const std::vector<fs::Dict> data = read_batches(folder / "batches");
  fs::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.1).momentum(0.5));
  const bool has_own_loss = given.value("loss", "own") == "own";
  const auto make_trainer = [&](const auto& loss) {
    return fs::create_supervised_trainer<fs::Dict>(model, optimizer, loss, options_of(given));
  };
  auto trainer =
      has_own_loss ? make_trainer(fs::ModelLoss()) : make_trainer(torch::nn::CrossEntropyLoss());

  Json seen;
  torch::manual_seed(0);
  if (given.value("find_lr", false)) {
    fs::FastaiLRFinder finder({.num_iter = 6, .start_lr = 1e-3, .end_lr = 0.1, .smooth_f = 0});
    finder.run(trainer, optimizer, data);
    for (const auto& point : finder.get_results())
      seen["sweep"].push_back({point.lrs[0], point.loss});
  }
  std::optional<fs::EMAHandler<fs::ExportedModule>> ema;
  if (given.value("ema", false))
    ema.emplace(model, fs::EMAOptions{.momentum = 0.25}).attach(trainer);
  trainer.on(fs::events::iteration_completed,
             [&] { change(model, given.value("changes", Json::object()), trainer); });
  if (given.value("resumes", false)) fs::save_and_resume(trainer, folder / "run");
  count_forward_passes();
  trainer.run(data, {.max_epochs = given.value("epochs", 1)});
  seen["forward_passes"] = forward_passes;

  if (given.value("evaluates", false)) {
    const fs::Loss loss =
        has_own_loss ? fs::Loss(fs::ModelLoss()) : fs::Loss(torch::nn::CrossEntropyLoss());
    auto evaluator = fs::create_supervised_evaluator<fs::Dict>(
        ema ? ema->ema_model() : model,
        {{"loss", loss}, {"perplexity", fs::Perplexity()}, {"accuracy", fs::Accuracy()}});
    for (const auto& [name, value] : evaluator.run(data).metrics) seen[name] = value.as<double>();
  }
  fs::Dict weights;
  for (const auto& item : (ema ? ema->ema_model() : model)->named_parameters())
    weights[item.key()] = item.value().detach().cpu().clone();
  for (const auto& item : model->named_buffers()) weights[item.key()] = item.value().cpu().clone();
  if (fs::distributed::get_rank() == 0) fs::save_safetensors(folder / "result", weights);
  return seen;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  try {
    const Json seen = train(argv[1], Json::parse(argv[2]));
    if (fs::distributed::get_rank() == 0) std::cout << seen << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

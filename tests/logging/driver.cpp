// A trainer that the Python tests steer: each line of standard input is a JSON list of a command
// and its arguments, and is answered with one line. See driver.py.

#include <ATen/ATen.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "firesteel/engine/engine.h"
#include "firesteel/logging/logger.h"
#include "firesteel/logging/mlflow/mlflow_logger.h"

namespace {

namespace fs = firesteel;
using Json = nlohmann::json;

// JSON has no NaN, so the tests send {"real": "nan"}.
fs::Value value_of(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.contains("real")) return std::stod(json["real"].get<std::string>());
  if (json.contains("shape")) {
    return at::tensor(json["values"].get<std::vector<double>>())
        .reshape(json["shape"].get<std::vector<int64_t>>());
  }
  fs::Dict dict;
  for (const auto& [name, item] : json.items()) dict[name] = value_of(item);
  return dict;
}

fs::Dict state_after(int64_t steps, const std::string& run) {
  fs::Engine<> earlier([] {});
  while (earlier.state().iteration < steps) earlier.step({});
  fs::Dict state = earlier.state_dict();
  state["tracked"] = fs::Dict{{"Logger", fs::Dict{{"run", run}}}};
  state["owners"] =
      fs::Dict{{"Logger", fs::Dict{{"name", "Logger"}, {"attached", "before the run"}}}};
  return state;
}

void serve(const Json& settings) {
  fs::Value values;
  bool broken = false;
  fs::Engine<> trainer([&] {
    if (broken) throw std::runtime_error("the step is broken");
  });
  fs::Logger logger(
      trainer, {.folder = settings.value("folder", ""),
                .class_names = settings.value("class_names", std::vector<std::string>()),
                .flush_timeout = std::chrono::duration<double>(settings.value("wait", 120.0))});
  if (settings.value("mlflow", false)) {
    logger.add(fs::MLflowLogger(
        {.tracking_uri = settings.value("uri", ""),
         .run_name = "driven",
         .tags = {{"team", "blue"}},
         .username = settings.value("username", ""),
         .timeout = std::chrono::duration<double>(settings.value("timeout", 60.0))}));
  }
  trainer.on(fs::events::iteration_completed, [&] { logger.log("", values); });
  if (settings.contains("run"))
    trainer.load_state_dict(state_after(settings["step"], settings["run"]));
  trainer.start();

  for (std::string line; std::getline(std::cin, line);) {
    const Json call = Json::parse(line);
    const std::string command = call[0];
    Json reply;
    if (command == "step") {
      values = value_of(call[1]);
      trainer.step();
    } else if (command == "histogram") {
      logger.log_histogram(call[1].get<std::string>(), value_of(call[2]).as<at::Tensor>());
    } else if (command == "image") {
      logger.log_image(call[1].get<std::string>(), value_of(call[2]).as<at::Tensor>());
    } else if (command == "params") {
      logger.log_params(value_of(call[1]).as<fs::Dict>());
    } else if (command == "artifact") {
      logger.log_artifact(call[1].get<std::string>());
    } else if (command == "flush") {
      reply = logger.flush();
    } else if (command == "id") {
      reply =
          trainer.state_dict().get<fs::Dict>("tracked").get<fs::Dict>("Logger").get<std::string>(
              "run");
    } else if (command == "finish") {
      trainer.finish();
    } else if (command == "exit") {
      std::cout << reply << '\n' << std::flush;
      std::exit(0);
    } else if (command == "fail") {
      broken = true;
      trainer.on(fs::events::exception_raised, [&] { trainer.mark_error_handled(); });
      trainer.step();
    } else {
      throw std::invalid_argument(command);
    }
    std::cout << reply << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) { serve(Json::parse(argc > 1 ? argv[1] : "{}")); }

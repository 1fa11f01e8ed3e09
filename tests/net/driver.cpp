// Calls `pretrained_file` for each line of standard input, which is a JSON object of its arguments,
// and answers with one line. See hub.py.

#include <iostream>
#include <nlohmann/json.hpp>

#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/formats/hub/hub.h"

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json call = nlohmann::json::parse(line);
    nlohmann::json reply;
    try {
      const std::filesystem::path path = firesteel::pretrained_file(
          call["model"], call["file"],
          {.revision = call.value("revision", "main"), .cache = call.value("cache", "")});
      reply["path"] = path.string();
      if (call.value("load", false)) {
        for (const auto& [name, weight] : firesteel::load_weights(path)) {
          reply["weights"][name] = weight.as<double>();
        }
      }
    } catch (const firesteel::Error& error) {
      reply["error"] = error.what();
    }
    std::cout << reply << '\n' << std::flush;
  }
}

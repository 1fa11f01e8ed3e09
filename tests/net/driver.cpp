// Calls `pretrained_file` for each line of standard input, which is a JSON object of its arguments,
// and answers with one line. See hub.py.

#include <unistd.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/formats/hub/hub.h"

namespace {

// At the next line of input, forks a helper that says so and lives until the input ends.
void fork_helper_when_told() {
  std::string line;
  std::getline(std::cin, line);
  if (fork() != 0) return;
  std::cout << R"({"helper": true})" << '\n' << std::flush;
  while (std::getline(std::cin, line)) {
  }
  _exit(0);
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json call = nlohmann::json::parse(line);
    if (call.value("fork", false)) std::thread(fork_helper_when_told).detach();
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

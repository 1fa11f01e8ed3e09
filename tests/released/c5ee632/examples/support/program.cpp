#include "examples/support/program.h"

#include <firesteel/data/utilities.h>
#include <firesteel/devices/device.h>
#include <firesteel/distributed/ranks.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

namespace fs = firesteel;

namespace {

CLI::Option* add_flag(CLI::App& app, const char* name, std::string* text) {
  return app.add_option(name, *text);
}

CLI::Option* add_flag(CLI::App& app, const char* name, int64_t* count) {
  return app.add_option(name, *count)->check(CLI::Range(1, INT32_MAX, "at least 1"));
}

CLI::Option* add_flag(CLI::App& app, const char* name, double* number) {
  return app.add_option(name, *number)->check(CLI::Range(1e-30, 1e30, "above 0"));
}

void write_numbers(const Setup& setup, const fs::Dict& numbers) {
  nlohmann::ordered_json result{{"device", setup.device.str()}};
  for (const auto& [name, number] : numbers) {
    if (number.kind() == fs::Value::Kind::integer) {
      result[name] = number.as<int64_t>();
    } else {
      result[name] = number.as<double>(name);
    }
  }
  const std::string text = result.dump(2) + '\n';
  std::cout << text;
  std::ofstream file(setup.out / "result.json");
  file << text << std::flush;
  TORCH_CHECK(file.good(), "cannot write ", setup.out / "result.json");
}

}  // namespace

int run_program(const Program& program, int argc, char** argv,
                const std::function<fs::Dict(const Setup&)>& train) {
  std::string device = "auto";
  uint64_t seed = 0;
  std::string out = c10::str("runs/", program.name);
  CLI::App app(program.description, program.name);
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--device", device, "auto, cpu, cuda, xla or tpu, with an optional :INDEX");
  app.add_option("--seed", seed, "For all that is random");
  app.add_option("--out", out, "The folder for the results");
  for (const Flag& flag : program.flags) {
    std::visit([&](auto* value) { return add_flag(app, flag.name, value); }, flag.value)
        ->description(flag.help)
        ->envname(flag.variable);
  }
  app.footer(c10::str("Example: ", program.name, ' ', program.example));

  try {
    app.parse(argc, argv);
    const Setup setup{fs::device(device), seed, out};
    std::filesystem::create_directories(setup.out);
    fs::manual_seed(seed);
    const fs::Dict numbers = train(setup);
    if (fs::distributed::is_main_process()) write_numbers(setup, numbers);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    const auto* const from_torch = dynamic_cast<const c10::Error*>(&error);
    std::cerr << program.name << ": "
              << (from_torch != nullptr ? from_torch->what_without_backtrace() : error.what())
              << '\n';
    return 1;
  }
}

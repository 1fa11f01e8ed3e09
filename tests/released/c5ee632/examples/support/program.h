#pragma once

// What the examples share and that has nothing to do with training: flags, errors and result.json.

#include <c10/core/Device.h>
#include <firesteel/core/value.h>

#include <filesystem>
#include <functional>
#include <string>
#include <variant>
#include <vector>

struct Flag {
  const char* name;
  /// Holds the default. A number must be above 0.
  std::variant<int64_t*, double*, std::string*> value;
  const char* help;
  const char* variable = "";  ///< An environment variable that stands in for the flag.
};

struct Program {
  const char* name;
  const char* description;
  const char* example;  ///< Flags for the example in `--help`.
  std::vector<Flag> flags;
};

/// From `--device`, `--seed` and `--out`, which every example takes.
struct Setup {
  c10::Device device;
  uint64_t seed;
  std::filesystem::path out;
};

/// Reads the flags, seeds LibTorch and calls `train`, whose numbers go to stdout and to
/// result.json. Returns the exit status.
int run_program(const Program& program, int argc, char** argv,
                const std::function<firesteel::Dict(const Setup&)>& train);

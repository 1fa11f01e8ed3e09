#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>

struct Flags {
  std::string device = "auto";
  int64_t epochs = 3;
  std::optional<int64_t> limit;
  int64_t batch_size = 128;
  uint64_t seed = 0;
  std::string amp = "off";
  int64_t accumulate = 1;
  int64_t checkpoint_every = 500;
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  std::optional<std::filesystem::path> out;
  std::string mlflow;
  bool timeline = false;
};

/// The flags, or the status to exit with after the help or an error has been printed.
std::variant<Flags, int> parse_flags(int argc, char** argv);

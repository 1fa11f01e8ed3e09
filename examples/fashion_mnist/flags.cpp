#include "examples/fashion_mnist/flags.h"

#include <CLI/CLI.hpp>
#include <limits>

std::variant<Flags, int> parse_flags(int argc, char** argv) {
  constexpr int kWrongCall = 2;
  Flags flags;
  CLI::App app("Trains a small CNN on Fashion-MNIST. Started again, it resumes.", "fashion_mnist");
  app.option_defaults()->always_capture_default()->take_last();
  const CLI::Range positive(1, std::numeric_limits<int32_t>::max(), "at least 1");
  // `./run demo --help` lists each flag with the first string after it.
  app.add_option("--device", flags.device, "auto, cpu, cuda, xla or tpu, with an optional :INDEX");
  app.add_option("--epochs", flags.epochs, "Passes over the data")->check(positive);
  app.add_option("--limit", flags.limit, "Use only this many samples of each split")
      ->check(positive);
  app.add_option("--batch-size", flags.batch_size, "Samples, shared by all ranks and replicas")
      ->check(positive);
  app.add_option("--seed", flags.seed, "For the weights, the order of the data and dropout");
  app.add_option("--amp", flags.amp, "Mixed precision: off, bf16 or fp16")
      ->check(CLI::IsMember({"off", "bf16", "fp16"}));
  app.add_option("--accumulate", flags.accumulate, "Batches for each optimizer step")
      ->check(positive);
  app.add_option("--checkpoint-every", flags.checkpoint_every, "Iterations between two checkpoints")
      ->check(positive);
  app.add_option("--data", flags.data, "The folder with the four IDX files")
      ->envname("FIRESTEEL_DATA");
  app.add_option("--out", flags.out, "The folder for the results; runs/DEVICE by default");
  app.add_option("--mlflow", flags.mlflow, "Also log to the MLflow server at this address");
  app.add_flag("--timeline", flags.timeline, "Record timeline.json, for Perfetto");
  app.footer("Example: fashion_mnist --device xla --amp bf16 --epochs 1");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongCall;
  }
  return flags;
}

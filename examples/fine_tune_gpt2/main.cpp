// Fine-tunes a pretrained GPT-2 on a text. Paragraphs differ in length, so each batch of an
// accumulation window weighs as much as it has tokens.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <fstream>
#include <sstream>

#include "examples/fine_tune_gpt2/gpt2.h"
#include "examples/support/program.h"

namespace fs = firesteel;
using torch::Tensor;

namespace {

constexpr int64_t kIgnored = -100;

struct Flags {
  std::string model = "distilbert/distilgpt2";
  std::string text = DEFAULT_TEXT;
  int64_t epochs = 2;
  int64_t context = 64;
  int64_t batch_size = 2;
  int64_t accumulate = 4;
  double rate = 1e-4;
  std::string amp = "bf16";
};

// The text's paragraphs, in pieces of at most `context` tokens and the one before them.
std::vector<Tensor> read_pieces(const Flags& flags, const fs::Tokenizer& tokenizer) {
  const std::optional<int64_t> start_of_text = tokenizer.bos_id();
  TORCH_CHECK(start_of_text, "expected a bos_token_id in the config.json of ", flags.model);
  std::ifstream file(flags.text);
  std::vector<std::string> paragraphs(1);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    if ((words >> std::ws).eof()) paragraphs.emplace_back();
    for (std::string word; words >> word;) paragraphs.back() += ' ' + word;
  }
  TORCH_CHECK(file.eof(), "cannot read ", flags.text);
  std::vector<Tensor> pieces;
  for (const std::string& paragraph : paragraphs) {
    std::vector<int64_t> tokens = tokenizer.encode(paragraph);
    tokens.insert(tokens.begin(), *start_of_text);
    const Tensor all = torch::tensor(tokens);
    for (int64_t start = 0; start + 1 < all.size(0); start += flags.context) {
      pieces.push_back(all.slice(0, start, start + flags.context + 1));
    }
  }
  TORCH_CHECK(pieces.size() >= 8, "expected at least 8 paragraphs in ", flags.text, ", got ",
              pieces.size());
  return pieces;
}

fs::Dict fine_tune(const Flags& flags, const Setup& setup) {
  const fs::AmpMode amp = fs::parse_amp_mode(flags.amp);
  Gpt2 model = pretrained_gpt2(flags.model);
  const fs::Tokenizer tokenizer = fs::load_tokenizer(flags.model);
  const std::vector<Tensor> pieces = read_pieces(flags, tokenizer);
  TORCH_CHECK(flags.context <= model->config.n_positions, "expected a --context of at most ",
              model->config.n_positions, ", got ", flags.context);
  TORCH_CHECK(tokenizer.size() <= model->config.vocab_size, "expected at most ",
              model->config.vocab_size, " tokens in tokenizer.json, got ", tokenizer.size());
  model->to(setup.device);

  // One length for all batches, since XLA compiles a program for each shape.
  const fs::Dataset padded(std::ssize(pieces), [&](int64_t index) {
    return fs::pad_to_bucket(pieces[index], {.sizes = {flags.context + 1}, .value = kIgnored});
  });
  const auto collate = [](const std::vector<Tensor>& samples) {
    const Tensor tokens = torch::stack(samples);
    return torch::data::Example<>(tokens.slice(1, 0, -1).clamp_min(0),
                                  tokens.slice(1, 1).flatten());
  };
  const auto parts = fs::random_split(padded, {0.875, 0.125}, setup.seed);
  fs::DataLoader batches(parts[0], collate, {.batch_size = flags.batch_size, .shuffle = true});
  fs::DataLoader test_batches(parts[1], collate, {.batch_size = flags.batch_size});

  fs::AdamW optimizer(model->parameters(), flags.rate);
  auto trainer = fs::create_supervised_trainer(
      model, optimizer, torch::nn::CrossEntropyLoss(),
      {.amp_mode = amp,
       .gradient_accumulation_steps = flags.accumulate,
       .clip_grad_norm = 1.0,
       .count = [](const Tensor& /*x*/, const Tensor& y) { return y.ne(kIgnored).sum(); }});
  auto evaluator = fs::create_supervised_evaluator(model, {{"perplexity", fs::Perplexity()}});
  const auto perplexity = [&] {
    return evaluator.run(test_batches).metrics.get<double>("perplexity");
  };
  fs::ProgressBar().attach(trainer);
  const auto resume = fs::save_and_resume(trainer, setup.out / "checkpoints", {.n_saved = 1});

  const double before = perplexity();
  const auto& state = trainer.run(batches, {.max_epochs = flags.epochs});

  // A folder that Transformers, and this program, can load.
  fs::save_safetensors(setup.out / "model.safetensors", fs::state_dict(model));
  for (const char* name : {"config.json", "tokenizer.json"}) {
    const std::string text =
        c10::str(std::ifstream(fs::pretrained_file(flags.model, name)).rdbuf());
    TORCH_CHECK(std::ofstream(setup.out / name) << text << std::flush, "cannot write ",
                setup.out / name);
  }
  return {{"pretrained_perplexity", before},
          {"perplexity", perplexity()},
          {"optimizer_steps", state.optimizer_steps},
          {"resumed_from_iteration", resume.resumed_from_iteration()}};
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  const Program program{
      .name = "fine_tune_gpt2",
      .description = "Fine-tunes a pretrained GPT-2 on a text. Started again, it resumes.",
      .example = "--text book.txt --epochs 3 --accumulate 8",
      .flags = {{"--model", &flags.model, "A folder, or a name on the Hugging Face hub"},
                {"--text", &flags.text, "A UTF-8 file, with empty lines between paragraphs"},
                {"--epochs", &flags.epochs, "Passes over the text"},
                {"--context", &flags.context, "The most tokens in a sample"},
                {"--batch-size", &flags.batch_size, "Samples in a batch"},
                {"--accumulate", &flags.accumulate, "Batches for each optimizer step"},
                {"--rate", &flags.rate, "The learning rate"},
                {"--amp", &flags.amp, "Mixed precision: off, bf16 or fp16"}}};
  return run_program(program, argc, argv,
                     [&](const Setup& setup) { return fine_tune(flags, setup); });
}

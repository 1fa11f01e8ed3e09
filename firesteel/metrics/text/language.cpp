#include "firesteel/metrics/text/language.h"

#include <algorithm>
#include <numeric>

#include "firesteel/core/text.h"
#include "firesteel/metrics/labels.h"

namespace firesteel {
namespace {

bool has_vocabulary_last(MetricState& state, const MetricInput& input,
                         std::optional<int64_t> given) {
  constexpr std::string_view kLast = "whether the vocabulary is the last dimension";
  const auto logits = input.y_pred.sizes();
  const auto tokens = input.y.sizes();
  if (tokens.size() < 2 || logits.size() != tokens.size() + 1) return false;
  if (given) return *given != 1;
  const bool is_last = logits.slice(0, tokens.size()) == tokens;
  if (is_last && logits.slice(2) == tokens.slice(1)) {
    if (state.contains(kLast)) return state.fixed(kLast) == 1;
    // Logits that were transposed for LibTorch's cross entropy still have each token's side by
    // side.
    if (input.y_pred.stride(1) == 1) return false;
    detail::expected("to tell the vocabulary from the time in logits of shape ", logits,
                     "; give vocabulary_dim, 1 or -1");
  }
  if (is_last || logits.slice(2) == tokens.slice(1)) state.fix(kLast, is_last ? 1 : 0);
  return is_last;
}

void add_surprisals(std::optional<int64_t> ignore_index, std::optional<int64_t> vocabulary_dim,
                    MetricState& state, MetricInput input) {
  detail::require_pair(input);
  if (has_vocabulary_last(state, input, vocabulary_dim)) input.y_pred = input.y_pred.movedim(-1, 1);
  const int64_t vocabulary = detail::require_class_scores(input);
  // Along the dimension whose scores lie side by side, so that the logits are not copied.
  const int64_t along = input.y_pred.stride(1) == 1 ? -1 : 1;
  const at::Tensor tokens =
      detail::read_targets(state, input, vocabulary, ignore_index).unsqueeze(along);
  const at::Tensor logits = detail::widen(input.y_pred).movedim(1, along);
  detail::add_terms(state, -logits.log_softmax(along).gather(along, tokens.clamp_min(0)),
                    tokens >= 0);
}

// Each code point as its bytes, so that a text that is not valid UTF-8 is still compared.
std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    const size_t size = detail::first_code_point(text).bytes;
    characters.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return characters;
}

int64_t edit_distance(const std::vector<std::string_view>& a,
                      const std::vector<std::string_view>& b) {
  std::vector<int64_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string_view character : a) {
    int64_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      diagonal = std::exchange(
          row[j], character == b[j - 1] ? diagonal : 1 + std::min({diagonal, row[j], row[j - 1]}));
    }
  }
  return row.back();
}

void add_edits(MetricState& state, const MetricInput& input) {
  const auto& batch = input.output.as<TranscriptBatch>();
  if (batch.y_pred.size() != batch.y.size()) {
    detail::expected("as many texts in y_pred as in y, got ", batch.y_pred.size(), " and ",
                     batch.y.size());
  }
  state.add("count", batch.y.size());
  for (size_t i = 0; i < batch.y.size(); ++i) {
    const auto reference = characters_of(batch.y[i]);
    state.add("edits", edit_distance(characters_of(batch.y_pred[i]), reference));
    state.add("characters", reference.size());
  }
}

double edit_rate(const MetricState& state) {
  detail::nonzero_count(state);
  const auto edits = state.at("edits").item<double>();
  const auto characters = state.at("characters").item<double>();
  return characters > 0 ? edits / characters : std::min(edits, 1.0);
}

}  // namespace

Perplexity::Perplexity(std::optional<int64_t> ignore_index, std::optional<int64_t> vocabulary_dim)
    : Metric(detail::maskable(
          "Perplexity", std::bind_front(add_surprisals, ignore_index, vocabulary_dim),
          [](const MetricState& state) { return detail::mean_of_terms(state).exp(); })) {
  if (std::abs(vocabulary_dim.value_or(1)) != 1)
    detail::fail("Perplexity", "expected a vocabulary_dim of 1 or -1, got ", *vocabulary_dim);
}

CharacterErrorRate::CharacterErrorRate()
    : Metric({.name = "CharacterErrorRate", .update = add_edits, .compute = edit_rate}) {}

}  // namespace firesteel

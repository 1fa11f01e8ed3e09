#include "firesteel/metrics/text/overlap.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "firesteel/metrics/common.h"

namespace firesteel {
namespace {

using Tokens = std::vector<int64_t>;
using NgramCounts = std::map<Tokens, int64_t>;

TextBatch<int64_t> numbered(const TextBatch<>& words) {
  std::unordered_map<std::string_view, int64_t> numbers;
  const auto number = [&](const std::vector<std::vector<std::string>>& sentences) {
    std::vector<Tokens> all;
    for (const auto& sentence : sentences) {
      Tokens& tokens = all.emplace_back();
      for (const auto& word : sentence)
        tokens.push_back(numbers.emplace(word, numbers.size()).first->second);
    }
    return all;
  };
  TextBatch<int64_t> batch{.y_pred = number(words.y_pred)};
  for (const auto& references : words.y) batch.y.push_back(number(references));
  return batch;
}

// Sums, over the sentences, the `width` numbers that `score` gives each.
detail::Update sum_over_sentences(
    int64_t width,
    std::function<std::vector<double>(const Tokens&, const std::vector<Tokens>&)> score) {
  return [width, score = std::move(score)](MetricState& state, const MetricInput& input) {
    const auto batch = input.output.holds<TextBatch<int64_t>>()
                           ? input.output.as<TextBatch<int64_t>>()
                           : numbered(input.output.as<TextBatch<>>());
    if (batch.y_pred.size() != batch.y.size()) {
      detail::expected("references for ", batch.y_pred.size(), " sentences, got them for ",
                       batch.y.size());
    }
    std::vector<double> sum(width);
    for (size_t i = 0; i < batch.y.size(); ++i) {
      if (batch.y[i].empty())
        detail::expected("at least one reference for sentence ", i, ", got none");
      std::ranges::transform(sum, score(batch.y_pred[i], batch.y[i]), sum.begin(), std::plus());
    }
    state.add("sum", at::tensor(sum, at::kDouble));
    state.add("count", batch.y.size());
  };
}

double ngram_total(const Tokens& tokens, int64_t n) {
  return static_cast<double>(std::max<int64_t>(std::ssize(tokens) - n + 1, 0));
}

NgramCounts ngrams_of(const Tokens& tokens, int64_t n) {
  NgramCounts counts;
  for (auto first = tokens.begin(); tokens.end() - first >= n; ++first)
    ++counts[{first, first + n}];
  return counts;
}

// An n-gram matches at most as often as it occurs in one reference.
double shared_ngrams(const Tokens& candidate, c10::ArrayRef<Tokens> references, int64_t n) {
  NgramCounts most;
  for (const Tokens& reference : references) {
    for (const auto& [ngram, count] : ngrams_of(reference, n))
      most[ngram] = std::max(most[ngram], count);
  }
  int64_t shared = 0;
  for (const auto& [ngram, count] : ngrams_of(candidate, n)) shared += std::min(count, most[ngram]);
  return static_cast<double>(shared);
}

double longest_common_subsequence(const Tokens& a, const Tokens& b) {
  std::vector<int64_t> row(b.size() + 1);
  for (const int64_t token : a) {
    int64_t diagonal = 0;
    for (size_t j = 1; j <= b.size(); ++j) {
      diagonal =
          std::exchange(row[j], token == b[j - 1] ? diagonal + 1 : std::max(row[j], row[j - 1]));
    }
  }
  return static_cast<double>(row.back());
}

// The length of the nearest reference; then for each order, the matches and the n-grams.
std::vector<double> bleu_counts(int64_t orders, const Tokens& candidate,
                                const std::vector<Tokens>& references) {
  const auto nearness = [&](const Tokens& reference) {
    return std::pair(std::abs(std::ssize(reference) - std::ssize(candidate)), reference.size());
  };
  std::vector counts{ngram_total(*std::ranges::min_element(references, {}, nearness), 1)};
  for (int64_t n = 1; n <= orders; ++n) {
    counts.push_back(shared_ngrams(candidate, references, n));
    counts.push_back(ngram_total(candidate, n));
  }
  return counts;
}

double bleu_of(const BleuOptions& options, c10::ArrayRef<double> counts) {
  if (counts[1] == 0) return 0;
  double log_score = std::min(0.0, 1 - counts[0] / counts[2]);
  for (int64_t n = 1; n <= options.ngram; ++n) {
    double matches = counts[2 * n - 1];
    double total =
        options.smooth == BleuSmoothing::smooth2 ? counts[2 * n] : std::max(counts[2 * n], 1.0);
    if (options.smooth == BleuSmoothing::smooth1) {
      matches = std::max(matches, 0.1);
    } else if (options.smooth != BleuSmoothing::none && n > 1) {
      ++matches;
      ++total;
    }
    log_score += std::log(matches / total) / static_cast<double>(options.ngram);
  }
  return std::exp(log_score);
}

MetricDefinition bleu(const BleuOptions& options) {
  if (options.ngram < 1)
    detail::fail("Bleu", "expected an ngram of at least 1, got ", options.ngram);
  const auto score = [options](const Tokens& candidate, const std::vector<Tokens>& references) {
    std::vector<double> counts = bleu_counts(options.ngram, candidate, references);
    return options.corpus ? counts : std::vector{bleu_of(options, counts)};
  };
  const auto compute = [options](const MetricState& state) {
    const at::Tensor mean = detail::mean_of_terms(state);
    return options.corpus ? bleu_of(options, detail::elements<double>(state.at("sum")))
                          : mean.item<double>();
  };
  return {.name = "Bleu",
          .update = sum_over_sentences(options.corpus ? 1 + 2 * options.ngram : 1, score),
          .compute = compute};
}

struct SharedText {
  double matches = 0;
  double candidate = 0;
  double reference = 0;

  double precision() const { return matches > 0 ? matches / candidate : 0; }
  double recall() const { return matches > 0 ? matches / reference : 0; }
};

SharedText shared_text(int64_t variant, bool best_only, const Tokens& candidate,
                       const std::vector<Tokens>& references) {
  const int64_t n = variant == Rouge::L ? 1 : variant;
  SharedText all;
  for (const Tokens& reference : references) {
    const SharedText one{variant == Rouge::L ? longest_common_subsequence(candidate, reference)
                                             : shared_ngrams(candidate, reference, n),
                         ngram_total(candidate, n), ngram_total(reference, n)};
    if (!best_only) {
      all = {all.matches + one.matches, all.candidate + one.candidate,
             all.reference + one.reference};
    } else if (one.recall() > all.recall()) {
      all = one;
    }
  }
  return all;
}

MetricDefinition rouge(const char* name, const std::vector<int64_t>& variants,
                       const RougeOptions& options) {
  if (variants.empty() ||
      std::ranges::any_of(variants, [](int64_t n) { return n < 1 && n != Rouge::L; })) {
    detail::fail(name, "expected n-grams of at least 1 word, got ", at::IntArrayRef(variants));
  }
  if (!(options.alpha >= 0 && options.alpha <= 1))
    detail::fail(name, "expected an alpha from 0 to 1, got ", options.alpha);
  const auto score = [=](const Tokens& candidate, const std::vector<Tokens>& references) {
    std::vector<double> scores;
    for (const int64_t variant : variants) {
      const SharedText shared = shared_text(variant, options.best_reference, candidate, references);
      const double p = shared.precision();
      const double r = shared.recall();
      scores.insert(scores.end(), {p, r, p > 0 ? p * r / std::lerp(p, r, options.alpha) : 0});
    }
    return scores;
  };
  const auto compute = [variants](const MetricState& state) {
    const at::Tensor means = detail::mean_of_terms(state);
    Dict scores;
    for (int64_t i = 0; i < means.numel(); ++i) {
      const int64_t variant = variants[i / 3];
      scores[detail::concat("Rouge-", variant == Rouge::L ? "L" : std::to_string(variant), '-',
                            "PRF"[i % 3])] = means[i];
    }
    return scores;
  };
  return {.name = name,
          .update = sum_over_sentences(3 * std::ssize(variants), score),
          .compute = compute};
}

}  // namespace

Bleu::Bleu(const BleuOptions& options) : Metric(bleu(options)) {}

RougeN::RougeN(int64_t ngram, const RougeOptions& options)
    : Metric(rouge("RougeN", {ngram}, options)) {
  if (ngram < 1) detail::fail(name(), "expected n-grams of at least 1 word, got ", ngram);
}

RougeL::RougeL(const RougeOptions& options) : Metric(rouge("RougeL", {Rouge::L}, options)) {}

Rouge::Rouge(const std::vector<int64_t>& variants, const RougeOptions& options)
    : Metric(rouge("Rouge", variants, options)) {}

}  // namespace firesteel

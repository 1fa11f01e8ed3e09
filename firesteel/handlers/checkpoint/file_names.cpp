#include "firesteel/handlers/checkpoint/file_names.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <map>

#include "firesteel/core/text.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

namespace {

// Metrics and objects have names like "val/accuracy", of any length.
std::string fit_for_file(std::string name) {
  constexpr size_t kLongestPart = 64;
  const bool is_text = is_utf8(name);
  std::ranges::replace_if(
      name,
      [&](unsigned char byte) { return byte == '/' || byte < ' ' || (byte >= 0x80 && !is_text); },
      '_');
  if (name.starts_with('.')) name[0] = '_';
  if (name.size() <= kLongestPart) return name;
  Checksum whole;
  whole.add(name);
  return std::string(fit_bytes(name, kLongestPart - 17)) + '~' + whole.digits();
}

}  // namespace

CheckpointNames::CheckpointNames(const CheckpointOptions& options, std::string name)
    : prefix_(options.filename_prefix.find('/') == std::string::npos
                  ? fit_for_file(options.filename_prefix)
                  : options.filename_prefix),
      name_(fit_for_file(std::move(name))),
      score_name_(fit_for_file(options.score_name)),
      pattern_(options.filename_pattern),
      has_step_transform_(options.global_step_transform != nullptr) {
  const std::string sample = series(true);
  if (!sample.ends_with(".safetensors") || sample.starts_with('.') ||
      sample.find('/') != std::string::npos) {
    fail("Checkpoint", "expected file names with no '/', of the form NAME.{ext}, got ",
         in_quotes(sample));
  }
}

std::string CheckpointNames::pattern(bool scored) const {
  if (!pattern_.empty()) return pattern_;
  return concat(prefix_.empty() ? "" : "{filename_prefix}_", "{name}",
                !scored || has_step_transform_ ? "_{global_step}" : "",
                !scored               ? ""
                : score_name_.empty() ? "_{score}"
                                      : "_{score_name}={score}",
                ".{ext}");
}

std::string CheckpointNames::fill(bool scored, const std::string& global_step,
                                  const std::string& score) const {
  const std::map<std::string, std::string> fields{
      {"{filename_prefix}", prefix_}, {"{name}", name_},  {"{global_step}", global_step},
      {"{score_name}", score_name_},  {"{score}", score}, {"{ext}", "safetensors"}};
  std::string text = pattern(scored);
  for (size_t open = text.find('{'); open != std::string::npos; open = text.find('{', open)) {
    const std::string key = text.substr(open, text.substr(open).find('}') + 1);
    const auto field = fields.find(key);
    if (field == fields.end()) {
      fail("Checkpoint", "expected {filename_prefix}, {name}, {global_step}, {score_name}, {score}",
           " or {ext} in the filename_pattern, got ", in_quotes(text.substr(open)));
    }
    text.replace(open, key.size(), field->second);
    open += field->second.size();
  }
  return text;
}

std::string CheckpointNames::file(int64_t global_step, std::optional<double> score) const {
  if (!score && pattern_.find("{score}") != std::string::npos) {
    fail("Checkpoint", "the filename_pattern has {score}, and there is no score");
  }
  std::ostringstream digits = plain_stream();
  digits << (std::abs(score.value_or(0)) < 1e15 ? std::fixed : std::scientific)
         << std::setprecision(4) << score.value_or(0);
  return fill(score.has_value(), std::to_string(global_step), digits.str());
}

}  // namespace firesteel::detail

#include "firesteel/logging/mlflow/answers.h"

#include <array>

#include "firesteel/core/text.h"
#include "firesteel/io/json.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

constexpr size_t kLongestReason = 300;
// The largest answer describes a run, with five values for each of its metrics.
constexpr size_t kMostValuesInAnswer = 1'000'000;
constexpr std::string_view kIsItMlflow = "is this an MLflow server?";

// What MLflow answers when it is set up so that nothing can work, and the change that settles it.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kKnownCauses{
    {{"Invalid Host header",
      "the server does not accept this host name; add it to `mlflow server --allowed-hosts`"},
     {"`--no-serve-artifacts`", "the server runs with --no-serve-artifacts; start it without"},
     {"`--artifacts-only`", "the server runs with --artifacts-only; name the tracking server"},
     {"Current state is deleted",
      "the run or its experiment was deleted; restore it (`mlflow runs restore`, `mlflow "
      "experiments restore`), and what is queued will arrive"}}};

MlflowFailure::Blame blame_for(long status, const std::string& code) {
  using Blame = MlflowFailure::Blame;
  if (status == 413 || (status == 400 && !code.empty())) return Blame::request;
  if (status == 408 || status == 429) return Blame::server;
  return status >= 400 && status <= 500 ? Blame::either : Blame::server;
}

}  // namespace

Value mlflow_answer(std::string_view what, const HttpResponse& response, std::string_view key,
                    const HttpCredentials& credentials, std::string_view login_advice) {
  const long status = response.status;
  Value json;
  std::string reason;
  try {
    json = parse_json(response.body, kMostValuesInAnswer);
  } catch (const Error& error) {
    // The error may quote the start of a name, in which a secret could not be recognized.
    const std::string_view cause = error.what();
    if (response.is_success())
      reason = concat(cause.substr(0, cause.find('\'')), "; ", kIsItMlflow);
  }
  if (response.is_success() && json.kind() == Value::Kind::dict &&
      (json.as<Dict>().empty() || (!key.empty() && json.as<Dict>().contains(key)))) {
    return json;
  }

  if (reason.empty()) reason = credentials.without_secrets(text_at(json, {"message"}));
  if (status == 401 || status == 403) reason = login_advice;
  if (status / 100 == 3) reason = "a redirect is not followed, so give the final address";
  if (reason.empty() && status < 500 && status != 408 && status != 413 && status != 429) {
    reason = kIsItMlflow;
  }
  for (const auto& [sign, cause] : kKnownCauses) {
    if (response.body.find(sign) != std::string::npos) reason = cause;
  }
  const std::string code = text_at(json, {"error_code"});
  throw MlflowFailure(concat(what, ": HTTP ", status, reason.empty() ? "" : ": ",
                             fit_bytes(printable(reason), kLongestReason)),
                      blame_for(status, code), code);
}

const Value& json_at(const Value& json, JsonPath path) {
  static const Value kNull;
  const Value* value = &json;
  for (const std::string_view key : path) {
    value = value->kind() == Value::Kind::dict ? value->as<Dict>().find(key) : nullptr;
    if (value == nullptr) return kNull;
  }
  return *value;
}

std::string text_at(const Value& json, JsonPath path) {
  const Value& value = json_at(json, path);
  return value.kind() == Value::Kind::string ? value.as<std::string>() : "";
}

std::string required_text_at(const Value& json, JsonPath path) {
  std::string text = text_at(json, path);
  if (!text.empty()) return text;
  throw MlflowFailure(concat("expected ", *std::rbegin(path), " in the answer; ", kIsItMlflow),
                      MlflowFailure::Blame::server);
}

const Value::List& list_at(const Value& json, JsonPath path) {
  static const Value::List kEmpty;
  const Value& value = json_at(json, path);
  return value.kind() == Value::Kind::list ? value.as<Value::List>() : kEmpty;
}

int64_t integer_at(const Value& json, JsonPath path) {
  const Value& value = json_at(json, path);
  if (value.kind() == Value::Kind::integer) return value.as<int64_t>();
  return parse_number<int64_t>(text_at(json, path)).value_or(0);
}

}  // namespace firesteel::detail

// What the hub and MLflow answer: lines of "name:value", an empty line, and a body.

#include <cstdlib>
#include <filesystem>

#include "firesteel/formats/hub/answers.h"
#include "firesteel/io/number_text.h"
#include "firesteel/logging/mlflow/answers.h"
#include "tests/support/fuzz.h"

namespace {

using namespace firesteel::detail;

HttpResponse response_in(std::string_view text) {
  HttpResponse response;
  for (size_t end = 0; (end = text.find('\n')) != text.npos;) {
    const std::string_view line = text.substr(0, end);
    text.remove_prefix(end + 1);
    const size_t colon = line.find(':');
    if (colon == line.npos) break;
    response.headers[std::string(line.substr(0, colon))] = line.substr(colon + 1);
  }
  response.status =
      static_cast<long>(parse_number<uint64_t>(response.header("status")).value_or(200) % 1000);
  response.body = text;
  return response;
}

void require_inside(const std::string& name) {
  const std::string path = (std::filesystem::path("/cache") / name).lexically_normal();
  if (!path.starts_with("/cache/")) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using firesteel::testing::may_refuse;
  const HttpResponse response = response_in({reinterpret_cast<const char*>(data), size});
  hub::Announced file;
  hub::read_announcement(response, file);
  require_inside(file.commit);
  require_inside(file.hash);
  hub::first_byte_of(response);
  hub::wait_asked_by(response);
  origin_of(response.header("location"));
  may_refuse<firesteel::Error>([&] {
    for (const std::string& shard : hub::shards_in(response.body)) require_inside(shard);
  });
  may_refuse<MlflowFailure>([&] {
    const firesteel::Value json =
        mlflow_answer("runs/get", response, "run", {.secrets = {"key"}}, "");
    for (const auto& metric : list_at(json, {"run", "data", "metrics"}))
      integer_at(metric, {"step"});
    required_text_at(json, {"run", "info", "run_id"});
  });
  return 0;
}

#pragma once

// What a tracking server says, or whatever answers in its place.

#include <string>

#include "firesteel/core/value.h"
#include "firesteel/io/http/http.h"

namespace firesteel::detail {

/// A request that did not work.
class MlflowFailure : public Error {
 public:
  enum class Blame : uint8_t {
    server,  ///< Or the network: the request is not the cause.
    either,  ///< Such as status 500, which a sick server and a bad value both get.
    request  ///< The server says so. It also says so to every request for a deleted run.
  };

  MlflowFailure(const std::string& message, Blame blame, std::string code = "")
      : Error(message), blame(blame), code(std::move(code)) {}

  Blame blame;
  std::string code;  ///< One of MLflow's error codes, or empty.
};

/// The object in a successful answer to the request `what`: it is empty, or has `key`. Any other
/// answer is thrown as an MlflowFailure. `login_advice` is the reason given for 401 and 403.
Value mlflow_answer(std::string_view what, const HttpResponse& response, std::string_view key,
                    const HttpCredentials& credentials, std::string_view login_advice);

using JsonPath = std::initializer_list<std::string_view>;

/// Null if there is nothing at `path`.
const Value& json_at(const Value& json, JsonPath path);
/// Empty if there is no string.
std::string text_at(const Value& json, JsonPath path);
/// Throws an MlflowFailure if there is no string.
std::string required_text_at(const Value& json, JsonPath path);
/// Empty lists are left out of an answer.
const Value::List& list_at(const Value& json, JsonPath path);
/// Protobuf's JSON may write an integer as a string, and may leave out 0.
int64_t integer_at(const Value& json, JsonPath path);

}  // namespace firesteel::detail

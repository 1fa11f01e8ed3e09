#pragma once

#include "firesteel/formats/hub/blob.h"

namespace firesteel::detail::hub {

/// Why the hub did not give a file. The message has only the cause.
class Failure : public Error {
 public:
  enum class Kind : uint8_t {
    passing,       ///< It may work a little later.
    refused,       ///< It will not, but a cached copy is still good.
    not_found,     ///< A 404 that does not say what is missing, as a mirror gives.
    no_such_file,  ///< The revision has no such file.
    no_such_revision,
    wrong_content
  };

  Failure(Kind kind, const std::string& message, std::optional<HttpSeconds> wait = {})
      : Error(message), kind(kind), wait(wait) {}

  Kind kind;
  std::optional<HttpSeconds> wait;  ///< What the hub asked for.
};

/// The hub's API for the files of one model. Its calls throw Failure.
class Client {
 public:
  explicit Client(const std::string& model);

  /// What the hub announces about a file. Only if `patient` does it try more than once.
  Announced ask(const std::string& revision, const std::string& file, bool patient);
  /// Fetches what `partial` lacks of the file, and checks the whole.
  void download(const std::string& file, const Announced& announced, PartialBlob& partial);

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  /// Follows redirects until an answer is a success, or `is_enough`.
  void send(HttpRequest request, const std::function<bool(const HttpResponse&)>& is_enough);
  Failure failure_of(const HttpResponse& answer, bool is_from_the_hub) const;
  void fetch_rest(const std::string& file, const Announced& announced, PartialBlob& partial);
  /// Rethrows the failure, unless it may pass and fewer than the most have come before it.
  void prepare_retry(const Failure& failure, int earlier_failures);

  std::string model_url_;
  HttpClient http_;
};

}  // namespace firesteel::detail::hub

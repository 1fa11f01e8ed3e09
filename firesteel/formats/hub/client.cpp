#include "firesteel/formats/hub/client.h"

#include <cmath>

#include "firesteel/io/input_file.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail::hub {
namespace {

using Kind = Failure::Kind;

constexpr int kMostRedirects = 10;
// The waits add up to 24 seconds, about as those of huggingface_hub do.
constexpr int kMostRetries = 7;
constexpr HttpSeconds kFirstWait{0.25};
constexpr HttpSeconds kLongestWait{8};
constexpr HttpSeconds kLongestAskedWait{600};
constexpr HttpSeconds kQuickTimeout{10};
constexpr HttpSeconds kPatientTimeout{60};

HttpCredentials hub_credentials() {
  HttpCredentials credentials{.origin = origin_of(endpoint())};
  if (const std::string secret = token(); !secret.empty()) {
    credentials.headers = {"Authorization: Bearer " + secret};
    credentials.secrets = {secret};
  }
  return credentials;
}

}  // namespace

Client::Client(const std::string& model)
    : model_url_(endpoint() + '/' + model), http_(kWho, hub_credentials(), ca_file()) {}

std::string Client::url_of(const std::string& revision, const std::string& file) const {
  return model_url_ + "/resolve/" + percent_encoded(revision) + '/' + percent_encoded_path(file);
}

void Client::send(HttpRequest request, const std::function<bool(const HttpResponse&)>& is_enough) {
  request.headers.emplace_back("Accept-Encoding: identity");
  try {
    for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
      const HttpResponse answer = http_.send(request);
      if (!answer.is_success() && answer.redirect.empty()) {
        throw failure_of(answer, origin_of(request.url) == http_.credentials().origin);
      }
      if (is_enough(answer) || answer.is_success()) return;
      request.url = answer.redirect;
    }
  } catch (const HttpFailure& failure) {
    throw Failure(failure.cause == HttpFailure::Cause::setup ? Kind::refused : Kind::passing,
                  failure.what());
  }
  throw Failure(Kind::refused, concat("the hub redirected more than ", kMostRedirects, " times"));
}

Failure Client::failure_of(const HttpResponse& answer, bool is_from_the_hub) const {
  const long status = answer.status;
  const std::string_view code = answer.header("x-error-code");
  const std::string words =
      http_.credentials().without_secrets(std::string(answer.header("x-error-message")));
  const auto failure = [&](Kind kind, const std::string& advice) {
    return Failure(kind,
                   concat(is_from_the_hub ? "the hub" : "the server that the hub redirects to",
                          " answered ", status, words.empty() ? "" : ", " + in_quotes(words),
                          advice.empty() ? "" : "; ", advice),
                   wait_asked_by(answer));
  };
  const std::string get_access =
      http_.credentials().secrets.empty()
          ? "set HF_TOKEN, or run `hf auth login`"
          : "check that the token (HF_TOKEN, or that of `hf auth login`) "
            "is valid and has access";
  if (code == "RevisionNotFound") {
    return failure(Kind::no_such_revision, "the model has no such revision");
  }
  if (code == "EntryNotFound") return failure(Kind::no_such_file, "the model has no such file");
  if (code == "GatedRepo") {
    return failure(Kind::refused,
                   "the model is gated: accept its terms on its page, and " + get_access);
  }
  if (code == "RepoNotFound" || (is_from_the_hub && (status == 401 || status == 403))) {
    return failure(Kind::refused,
                   "there is no such model, or it is private or gated: check its "
                   "name, or " +
                       get_access);
  }
  if (status == 404) {
    return failure(Kind::not_found, "check the names of the model, its revision and the file");
  }
  if (status == 416) return failure(Kind::wrong_content, "its file is shorter than announced");
  // A link to the storage is good for a short time, and the next try gets a new one.
  const bool may_pass =
      status == 408 || status == 429 || status == 403 || (status >= 500 && status != 501);
  return failure(may_pass ? Kind::passing : Kind::refused, "");
}

void Client::prepare_retry(const Failure& failure, int earlier_failures) {
  if (failure.kind != Kind::passing) throw Failure(failure);
  if (earlier_failures == kMostRetries) {
    throw Failure(Kind::passing, concat(failure.what(), " (tried ", kMostRetries + 1, " times)"));
  }
  const HttpSeconds wait =
      failure.wait.value_or(std::min(kFirstWait * std::exp2(earlier_failures), kLongestWait));
  if (wait > kLongestAskedWait) {
    throw Failure(Kind::passing,
                  concat(failure.what(), ", and asks for a wait of ", wait.count(), " seconds"));
  }
  say(concat(failure.what(), "; trying again in ", wait.count(), " s"));
  http_.hold_off(wait);
}

Announced Client::ask(const std::string& revision, const std::string& file, bool patient) {
  const HttpSeconds timeout =
      timeout_in("HF_HUB_ETAG_TIMEOUT", patient ? kPatientTimeout : kQuickTimeout);
  Announced announced;
  for (int failures = 0;; ++failures) {
    try {
      announced = {};
      send({.method = "HEAD", .url = url_of(revision, file), .timeout = timeout},
           [&](const HttpResponse& answer) {
             read_announcement(answer, announced);
             return !announced.commit.empty() && !announced.hash.empty();
           });
      break;
    } catch (const Failure& failure) {
      if (!patient) throw;
      prepare_retry(failure, failures);
    }
  }
  if (announced.commit.empty()) {
    throw Failure(Kind::refused,
                  "the answer names no commit (X-Repo-Commit), so it is not a hub's; check "
                  "HF_ENDPOINT, and whether the network wants a login");
  }
  if (is_commit(revision) && announced.commit != revision) {
    throw Failure(Kind::refused,
                  "the hub answered for the commit " + announced.commit + ", not for " + revision);
  }
  return announced;
}

void Client::fetch_rest(const std::string& file, const Announced& announced, PartialBlob& partial) {
  // By its commit, since a branch may have moved since the announcement.
  HttpRequest request{.url = url_of(announced.commit, file),
                      .timeout = timeout_in("HF_HUB_DOWNLOAD_TIMEOUT", kPatientTimeout)};
  if (partial.size() > 0)
    request.headers = {"Range: bytes=" + std::to_string(partial.size()) + '-'};
  const auto other_size = [&](const std::string& came) {
    return Failure(Kind::wrong_content,
                   concat("the hub announced ", *announced.size, " bytes, and ", came, " came"));
  };
  bool has_begun = false;
  request.receive = [&](const HttpResponse& answer, std::string_view bytes) {
    if (!std::exchange(has_begun, true)) {
      const auto length = parse_number<uint64_t>(answer.header("content-length"));
      if (answer.status != 206 && length && announced.size && length != announced.size) {
        throw other_size(std::to_string(*length));
      }
      // A server may ignore the range, and send the whole file.
      const auto start = first_byte_of(answer);
      if (!start || *start > partial.size()) {
        throw Failure(Kind::wrong_content, "the hub sent another range than was asked for");
      }
      partial.cut_to(*start);
    }
    if (announced.size && partial.size() + bytes.size() > *announced.size) throw other_size("more");
    partial.append(bytes);
  };
  send(request, [](const HttpResponse&) { return false; });
  if (announced.size && partial.size() < *announced.size) {
    throw Failure(Kind::passing, other_size(std::to_string(partial.size())).what());
  }
}

void Client::download(const std::string& file, const Announced& announced, PartialBlob& partial) {
  bool has_started_over = false;
  uint64_t furthest = partial.size();
  for (int failures = 0;;) {
    try {
      if (!announced.size || partial.size() < *announced.size) fetch_rest(file, announced, partial);
      const std::string wrong = difference(partial.path(), announced);
      if (wrong.empty()) return;
      throw Failure(Kind::wrong_content, wrong);
    } catch (const Failure& failure) {
      if (failure.kind == Kind::wrong_content) {
        // The fault may be in what an earlier try left.
        partial.cut_to(0);
        furthest = 0;
        if (std::exchange(has_started_over, true)) throw;
        continue;
      }
      if (partial.size() > furthest) failures = 0;
      furthest = std::max(furthest, partial.size());
      prepare_retry(failure, failures++);
    }
  }
}

}  // namespace firesteel::detail::hub

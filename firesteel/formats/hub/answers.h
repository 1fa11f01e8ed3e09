#pragma once

// What the hub says, checked before any of it becomes a path.

#include <optional>
#include <string>
#include <vector>

#include "firesteel/io/http/http.h"

namespace firesteel::detail::hub {

/// What the hub announces about a file.
struct Announced {
  std::string commit;
  /// In hexadecimal: the SHA-256 of a large file, or git's id of a small one.
  std::string hash;
  std::optional<uint64_t> size;
};

/// "model" or "owner/model".
bool is_model_name(std::string_view name);
/// Whether a folder and `name` give a path inside that folder.
bool is_inner_path(std::string_view name);
/// Forty hexadecimal digits.
bool is_commit(std::string_view text);

/// Fills the empty fields of `file` from one answer in a chain of redirects.
void read_announcement(const HttpResponse& answer, Announced& file);
/// The offset in the file at which the body of a successful answer starts, if it says.
std::optional<uint64_t> first_byte_of(const HttpResponse& answer);
/// The wait that `RateLimit` or `Retry-After` asks for.
std::optional<HttpSeconds> wait_asked_by(const HttpResponse& answer);

/// Whether a file of that name lists the shards of a model.
bool is_index(std::string_view file);
/// The name of the index that a sharded model has in place of `file`, or empty.
std::string index_for(const std::string& file);
/// The files that the text of an index names, once each. Throws an Error with only the cause.
std::vector<std::string> shards_in(std::string_view index);

}  // namespace firesteel::detail::hub

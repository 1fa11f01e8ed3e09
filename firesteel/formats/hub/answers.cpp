#include "firesteel/formats/hub/answers.h"

#include <algorithm>
#include <set>

#include "firesteel/core/text.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/json.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail::hub {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;
constexpr size_t kLongestPath = 1024;

bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

// From `"HASH"`, or the `W/"HASH"` that a proxy makes of it.
std::string hash_in(std::string_view tag) {
  if (tag.starts_with("W/")) tag.remove_prefix(2);
  std::string hash = lower_case(tag);
  std::erase(hash, '"');
  return is_hexadecimal(hash, kSha1Digits) || is_hexadecimal(hash, kSha256Digits) ? hash : "";
}

std::optional<uint64_t> number_after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == text.npos) return std::nullopt;
  text.remove_prefix(at + label.size());
  return parse_number<uint64_t>(text.substr(0, text.find_first_not_of("0123456789")));
}

}  // namespace

bool is_model_name(std::string_view name) {
  // The cache's folder has "--" for the slash.
  return is_inner_path(name) && std::ranges::count(name, '/') <= 1 && !name.starts_with('.') &&
         name.find("--") == name.npos &&
         lower_case(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_./") ==
             name.npos;
}

bool is_inner_path(std::string_view name) {
  const std::string enclosed = concat('/', name, '/');
  const auto has = [&](std::string_view part) { return enclosed.find(part) != enclosed.npos; };
  return name.size() <= kLongestPath && !has("//") && !has("/./") && !has("/../") &&
         std::ranges::none_of(name,
                              [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; });
}

bool is_commit(std::string_view text) { return is_hexadecimal(text, kSha1Digits); }

void read_announcement(const HttpResponse& answer, Announced& file) {
  const std::string_view commit = answer.header("x-repo-commit");
  if (file.commit.empty() && is_commit(commit)) file.commit = commit;
  if (file.hash.empty()) file.hash = hash_in(answer.header("x-linked-etag"));
  if (file.hash.empty()) file.hash = hash_in(answer.header("etag"));
  if (!file.size) file.size = parse_number<uint64_t>(answer.header("x-linked-size"));
  if (!file.size && answer.is_success() && answer.header("content-encoding").empty()) {
    file.size = parse_number<uint64_t>(answer.header("content-length"));
  }
}

std::optional<uint64_t> first_byte_of(const HttpResponse& answer) {
  if (answer.status != 206) return 0;
  return number_after(answer.header("content-range"), "bytes ");
}

std::optional<HttpSeconds> wait_asked_by(const HttpResponse& answer) {
  // As in `"resolvers";r=0;t=55`: no request remains for the next 55 seconds.
  std::string limit(answer.header("ratelimit"));
  std::erase(limit, ' ');
  const auto seconds = number_after(limit, ";t=");
  if (answer.status == 429 && seconds && number_after(limit, ";r=") == 0U) {
    return HttpSeconds(double(*seconds));
  }
  return answer.retry_after();
}

bool is_index(std::string_view file) {
  return file.ends_with(".safetensors.index.json") || file.ends_with(".bin.index.json");
}

std::string index_for(const std::string& file) {
  const std::string index = file + ".index.json";
  return is_index(index) ? index : "";
}

std::vector<std::string> shards_in(std::string_view index) {
  const Value json = parse_json(index);
  std::set<std::string> shards;
  for (const auto& [weight, place] : json.as<Dict>("the index").get<Dict>("weight_map")) {
    const auto& shard = place.as<std::string>("the name of a shard");
    if (shards.insert(shard).second && !is_inner_path(shard)) {
      refuse("it puts ", in_quotes(weight), " in ", in_quotes(shard), ", outside its folder");
    }
  }
  return {shards.begin(), shards.end()};
}

}  // namespace firesteel::detail::hub

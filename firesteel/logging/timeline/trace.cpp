#include "firesteel/logging/timeline/trace.h"

#include <array>

#include "firesteel/core/error.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/logging/records/wording.h"
#include "firesteel/logging/sinks/log_file.h"

namespace firesteel::detail {
namespace {

std::string microseconds_text(int64_t nanoseconds) {
  return exact_number(double(nanoseconds) / 1000);
}

std::string on_track(size_t track) { return ",\n{\"pid\":1,\"tid\":" + std::to_string(track + 2); }

}  // namespace

Trace::Trace(std::filesystem::path path, size_t max_spans)
    : path_(std::move(path)), max_spans_(max_spans) {}

uint32_t Trace::add_track(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  tracks_.push_back({name});
  return tracks_.size() - 1;
}

void Trace::open(const Label& label, uint32_t track) {
  const std::scoped_lock lock(mutex_);
  track = resolve(track);
  if (spans_.size() < max_spans_) {
    tracks_[track].open.push_back(spans_.size());
    spans_.push_back({now(), -1, label.iteration, word(label.name), word(label.category), track});
    return;
  }
  tracks_[track].open.push_back(kNotRecorded);
  if (!std::exchange(full_, true)) {
    warn("Timeline: ", path_, " keeps only the first ", max_spans_, " spans; raise max_spans");
  }
}

void Trace::close(uint32_t track) {
  const std::scoped_lock lock(mutex_);
  std::vector<size_t>& open = tracks_[resolve(track)].open;
  if (open.empty()) return;
  if (open.back() != kNotRecorded) spans_[open.back()].end = now();
  open.pop_back();
}

void Trace::begin(XlaActivity activity) noexcept {
  constexpr std::array kNames{"XLA compile", "XLA load", "XLA execute", "XLA read"};
  open({kNames[static_cast<size_t>(activity)], "xla"});
}

void Trace::end(XlaActivity /*activity*/) noexcept { close(); }

std::string Trace::head() const {
  std::string json = R"({"displayTimeUnit":"ms","traceEvents":[)"
                     R"({"pid":1,"ph":"M","name":"process_name","args":{"name":"Firesteel"}})";
  for (size_t track = 0; track < tracks_.size(); ++track) {
    json += on_track(track) + R"(,"ph":"M","name":"thread_name","args":{"name":)" +
            json_string(tracks_[track].name) + "}}";
  }
  return json;
}

void Trace::save() {
  const std::scoped_lock lock(mutex_);
  std::error_code missing;
  const bool appends = written_.bytes > 0 && written_.tracks == tracks_.size() &&
                       std::filesystem::file_size(path_, missing) == written_.file_bytes;
  const Written before = std::exchange(written_, {});
  Written after = appends ? before : Written{tracks_.size()};
  std::string json = appends ? "" : head();
  const uint64_t start = after.bytes;
  after.bytes += json.size();
  const int64_t last = now();
  for (size_t i = after.spans; i < spans_.size(); ++i) {
    const Span& span = spans_[i];
    json += on_track(span.track) + R"(,"ph":"X","name":)" + quoted_words_[span.name] +
            ",\"cat\":" + quoted_words_[span.category] +
            ",\"ts\":" + microseconds_text(span.begin) +
            ",\"dur\":" + microseconds_text((span.end < 0 ? last : span.end) - span.begin);
    if (span.iteration >= 0) {
      json += R"(,"args":{"iteration":)" + std::to_string(span.iteration) + '}';
    }
    json += '}';
    if (span.end < 0 || i != after.spans) continue;
    ++after.spans;
    after.bytes = start + json.size();
  }
  json += "\n]}\n";
  if (appends) {
    std::filesystem::resize_file(path_, start);
    append_to_file(path_, json);
  } else {
    create_folder_durably(path_.parent_path());
    write_file_atomically(path_, json);
  }
  after.file_bytes = start + json.size();
  written_ = after;
}

int64_t Trace::now() const { return std::chrono::nanoseconds(Clock::now() - began_).count(); }

uint32_t Trace::resolve(uint32_t track) {
  if (track != kThreadTrack) return track;
  const auto [entry, is_new] = threads_.try_emplace(std::this_thread::get_id(), tracks_.size());
  if (is_new) tracks_.push_back({concat("thread ", threads_.size())});
  return entry->second;
}

uint32_t Trace::word(std::string_view text) {
  if (const auto found = words_.find(text); found != words_.end()) return found->second;
  quoted_words_.push_back(json_string(text));
  return words_.emplace(text, words_.size()).first->second;
}

}  // namespace firesteel::detail

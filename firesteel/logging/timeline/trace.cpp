#include "firesteel/logging/timeline/trace.h"

#include <array>

#include "firesteel/core/error.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/growing_file.h"
#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

constexpr int kTraceProcess = 1;

size_t thread_number(size_t track) { return track + 2; }

}  // namespace

ChromeTrace::ChromeTrace(std::filesystem::path path, size_t max_spans)
    : path_(std::move(path)), max_spans_(max_spans) {}

uint32_t ChromeTrace::add_track(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  tracks_.push_back({name});
  return tracks_.size() - 1;
}

void ChromeTrace::open(const Label& label, uint32_t track) {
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

void ChromeTrace::close(uint32_t track) {
  const std::scoped_lock lock(mutex_);
  std::vector<size_t>& open = tracks_[resolve(track)].open;
  if (open.empty()) return;
  if (open.back() != kNotRecorded) spans_[open.back()].end = now();
  open.pop_back();
}

void ChromeTrace::begin(DeviceActivity activity) noexcept {
  constexpr std::array kNames{"XLA compile", "XLA load", "XLA execute", "XLA read"};
  open({kNames[static_cast<size_t>(activity)], "xla"});
}

void ChromeTrace::end(DeviceActivity /*activity*/) noexcept { close(); }

std::string ChromeTrace::head() const {
  std::string json = open_log_json_list({{"displayTimeUnit", "ms"}}, "traceEvents");
  json += write_log_json(Dict{{"pid", kTraceProcess},
                              {"ph", "M"},
                              {"name", "process_name"},
                              {"args", Dict{{"name", "Firesteel"}}}});
  for (size_t track = 0; track < tracks_.size(); ++track) {
    json += ",\n" + write_log_json(Dict{{"pid", kTraceProcess},
                                        {"tid", thread_number(track)},
                                        {"ph", "M"},
                                        {"name", "thread_name"},
                                        {"args", Dict{{"name", tracks_[track].name}}}});
  }
  return json;
}

void ChromeTrace::save() {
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
  Dict event;  // One for all spans, which may be a million.
  for (size_t i = after.spans; i < spans_.size(); ++i) {
    const Span& span = spans_[i];
    event["pid"] = kTraceProcess;
    event["tid"] = thread_number(span.track);
    event["ph"] = "X";
    event["name"] = word_texts_[span.name];
    event["cat"] = word_texts_[span.category];
    event["ts"] = double(span.begin) / 1000;
    event["dur"] = double((span.end < 0 ? last : span.end) - span.begin) / 1000;
    if (span.iteration >= 0) {
      event["args"] = Dict{{"iteration", span.iteration}};
    } else {
      event.erase("args");
    }
    json.append(",\n").append(write_log_json(event));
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

int64_t ChromeTrace::now() const { return std::chrono::nanoseconds(Clock::now() - began_).count(); }

uint32_t ChromeTrace::resolve(uint32_t track) {
  if (track != kThreadTrack) return track;
  const auto [entry, is_new] = threads_.try_emplace(std::this_thread::get_id(), tracks_.size());
  if (is_new) tracks_.push_back({concat("thread ", threads_.size())});
  return entry->second;
}

uint32_t ChromeTrace::word(std::string_view text) {
  if (const auto found = words_.find(text); found != words_.end()) return found->second;
  word_texts_.emplace_back(text);
  return words_.emplace(text, words_.size()).first->second;
}

}  // namespace firesteel::detail

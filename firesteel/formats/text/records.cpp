#include "firesteel/formats/text/records.h"

#include <algorithm>

#include "firesteel/core/text.h"
#include "firesteel/formats/text/record_files.h"
#include "firesteel/formats/text/record_spans.h"
#include "firesteel/io/json.h"
#include "firesteel/io/memory.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel {
namespace detail {

/// Files are kept as text and parsed record by record, since a Dict takes many times its JSON.
struct RecordStore {
  struct File {
    std::filesystem::path path;
    std::string text;
    bool is_json = false;
    std::vector<RecordSpan> spans;
    int64_t first = 0;  ///< The index of its first record among all.
  };

  const File& file_of(int64_t index) const {
    return *std::prev(std::ranges::upper_bound(files, index, {}, &File::first));
  }

  std::vector<File> files;
  std::vector<Dict> given;
  int64_t size = 0;
};

namespace {

constexpr uint64_t kMaxRecordFileBytes = uint64_t{4} << 30;

std::string text_of_records(const std::filesystem::path& path, const std::string& encoding) {
  const InputFile file(path);
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 6));
  for (const auto& [magic, name] : {std::pair{"PAR1\x15", "a Parquet file"},
                                    {"ARROW1", "an Arrow file"},
                                    {"\xff\xff\xff\xff", "an Arrow file"},
                                    {"%PDF-", "a PDF file"},
                                    {"PK\x03\x04", "a zip archive or an office document"},
                                    {"\x28\xb5\x2f\xfd", "compressed with zstd"},
                                    {"\xfd\x37zXZ", "compressed with xz"}}) {
    if (start.starts_with(magic)) refuse("it is ", name, "; save it as JSON Lines or plain text");
  }
  if (file.size() <= kMaxRecordFileBytes) require_memory(file.size());
  const bool is_utf16 = (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) &&
                        !lower_case(encoding).starts_with("utf-32");
  return read_text(path, is_utf16 ? "UTF-16" : encoding, kMaxRecordFileBytes);
}

RecordStore::File read_record_file(const std::filesystem::path& path,
                                   const RecordOptions& options) {
  RecordStore::File file{.path = path, .text = text_of_records(path, options.encoding)};
  const bool is_automatic = options.format == RecordFormat::automatic;
  file.is_json =
      (is_automatic ? record_format_by_name(path) : options.format) == RecordFormat::json;
  if (is_automatic && !file.is_json) {
    const std::string ending = lower_case(path.extension().string());
    if (ending == ".csv" || ending == ".tsv") {
      refuse("it is a table; save it as JSON Lines, or set .format to read it as plain text");
    }
    if (starts_as_json_lines(file.text)) {
      refuse("it begins as JSON Lines, but its name does not end in .jsonl; rename it, or set",
             " .format");
    }
  }
  file.spans = file.is_json ? json_spans(file.text) : plain_text_spans(file.text, options.unit);
  return file;
}

void check_record_index(int64_t index, int64_t size) {
  if (index < 0 || index >= size)
    fail("Records", "expected an index below ", size, ", got ", index);
}

}  // namespace
}  // namespace detail

Records::Records(std::vector<Dict> records) {
  const int64_t size = std::ssize(records);
  store_ = std::make_shared<detail::RecordStore>(
      detail::RecordStore{.given = std::move(records), .size = size});
}

int64_t Records::size() const { return store_->size; }

Dict Records::get(int64_t index) const {
  detail::check_record_index(index, size());
  if (store_->files.empty()) return store_->given[index];
  const auto& file = store_->file_of(index);
  const detail::RecordSpan& span = file.spans[index - file.first];
  const std::string_view text = std::string_view(file.text).substr(span.offset, span.size);
  if (file.is_json) return detail::parse_json(text).as<Dict>();
  Dict record;
  record["text"] = std::string(text);
  return record;
}

std::string Records::place(int64_t index) const {
  detail::check_record_index(index, size());
  if (store_->files.empty()) return detail::concat("the record at index ", index);
  const auto& file = store_->file_of(index);
  const int64_t own = index - file.first;
  const int64_t line = file.spans[own].line;
  const auto on_line = std::ranges::equal_range(file.spans, line, {}, &detail::RecordSpan::line);
  return detail::concat(file.path.string(), ", line ", line,
                        on_line.size() > 1 ? detail::concat(", record ", own + 1) : "");
}

Records read_records(const std::filesystem::path& path, const RecordOptions& options) {
  return detail::reading(path, [&] {
    std::error_code missing;
    const std::vector<std::filesystem::path> paths =
        std::filesystem::is_directory(path, missing) ? detail::record_files_in(path, options.format)
                                                     : std::vector{path};
    auto store = std::make_shared<detail::RecordStore>();
    for (const std::filesystem::path& one : paths) {
      detail::RecordStore::File file = detail::reading(one, [&] {
        return detail::within_memory([&] { return detail::read_record_file(one, options); });
      });
      file.first = store->size;
      store->size += std::ssize(file.spans);
      if (!file.spans.empty()) store->files.push_back(std::move(file));
    }
    if (store->size == 0) detail::refuse("it has no record");
    Records records;
    records.store_ = std::move(store);
    return records;
  });
}

}  // namespace firesteel

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/io/file_error.h"

namespace firesteel {
namespace detail {
struct RecordStore;
}

/// What makes one record of a plain text file.
enum class TextUnit : uint8_t {
  file,       ///< All of it, as for a book or source code.
  paragraph,  ///< The lines between blank lines.
  line,       ///< Each line that is not blank.
};

enum class RecordFormat : uint8_t {
  automatic,  ///< By the name of each file: JSON for .jsonl, .ndjson and .json, or else plain text.
  json,       ///< JSON Lines, or one JSON array. Each record is an object.
  text,       ///< Plain text. Each record has the one field `text`.
};

struct RecordOptions {
  RecordFormat format = RecordFormat::automatic;
  /// For plain text.
  TextUnit unit = TextUnit::file;
  /// A name that iconv knows, such as "windows-1252". A byte-order mark of UTF-16 overrules it.
  std::string encoding = "UTF-8";
};

class Records;

/// Reads a file of JSON Lines or plain text, or those in a folder and its subfolders in the order
/// of their names. Throws a FileError that names the file and the line, or if there is no record.
FIRESTEEL_API Records read_records(const std::filesystem::path& path,
                                   const RecordOptions& options = {});

/// A list of records, each a Dict of fields, that knows where each came from. A copy is cheap, and
/// several threads may read it at once.
class FIRESTEEL_API Records {
 public:
  /// Records that the program has made.
  explicit Records(std::vector<Dict> records);

  int64_t size() const;
  Dict get(int64_t index) const;
  /// Where a record is, for a message, such as "train.jsonl, line 12".
  std::string place(int64_t index) const;

 private:
  friend Records read_records(const std::filesystem::path& path, const RecordOptions& options);
  Records() = default;

  std::shared_ptr<const detail::RecordStore> store_;
};

}  // namespace firesteel

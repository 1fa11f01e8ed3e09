#pragma once

// The first records of a file, from which its delimiter and the kinds of its columns are judged.

#include <span>
#include <unordered_set>

#include "firesteel/formats/tables/csv.h"
#include "firesteel/formats/tables/csv_records.h"

namespace firesteel::detail {

/// The names of columns that the options mention, composed.
using WantedNames = std::unordered_set<std::string>;

struct SampledRecord : CsvRecord {
  CsvPlace next;           ///< Where the record after it begins.
  bool after_gap = false;  ///< A blank row is above it.
  size_t filled = 0;       ///< Cells that are not empty.
  size_t numbers = 0;
  size_t texts = 0;  ///< Cells that are neither numbers nor missing.
};

struct CsvSample {
  /// Takes the delimiter from `options`, or else finds it. Refuses text with no records.
  static CsvSample of(std::string_view text, CsvPlace start, std::optional<char> delimiter,
                      const CsvOptions& options, const WantedNames& wanted);

  /// The later half of the records that are not comments, which is below any title and header.
  std::vector<const SampledRecord*> body() const;

  char delimiter = ',';
  std::vector<SampledRecord> records;  ///< Without the blank ones.
  size_t cells_in_row = 0;             ///< The commonest number.
  size_t agreeing = 0;                 ///< The records that have that number.
  std::string failure;                 ///< Why the record after the last could not be read.
};

bool is_text_cell(const CsvCell& cell, const CsvOptions& options);

/// Refuses the line of backticks that a table gets when it is copied from Markdown.
void refuse_fence(const CsvRecord& record);

}  // namespace firesteel::detail

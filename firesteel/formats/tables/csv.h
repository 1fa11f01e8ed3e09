#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/io/file_error.h"

namespace firesteel {

/// What is left empty is found from the file.
struct CsvOptions {
  /// The columns to read, in this order. By default, all. With no header they are "0", "1", ...
  std::vector<std::string> columns;
  /// Columns of labels, which become positions in `Table::categories`.
  std::vector<std::string> categorical;
  /// The labels of columns, as another table's `Table::categories` has them, so that both tables
  /// get the same codes. These columns are categorical, and any other label in them is an error.
  std::map<std::string, std::vector<std::string>> categories;
  /// Whether labels such as "Oak", "oak" and "oak." are one. By default they are an error.
  std::optional<bool> merge_similar_labels;
  /// Stands in for an empty cell, NA or NaN. By default such a cell is an error.
  std::optional<double> missing;
  /// What marks a missing value beside an empty cell, in place of NA, NaN, null and the like.
  std::vector<std::string> missing_marks;
  /// float32, float64 or int64. A whole number that it cannot hold exactly is an error.
  at::ScalarType dtype = at::kFloat;
  /// ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter;
  /// '.' or ','.
  std::optional<char> decimal;
  std::optional<bool> header;
  /// The lines above the table.
  std::optional<int64_t> skip_lines;
  /// The lines below the table, such as totals. With 0, the last row is data whatever it holds.
  std::optional<int64_t> skip_last_lines;
  /// Whether a row of empty cells is a row of missing values, or only a gap.
  std::optional<bool> keep_empty_rows;
  /// A name that iconv knows, such as "windows-1252" or "UTF-16". It is never guessed.
  std::string encoding = "UTF-8";
  /// Takes each column whose first rows hold words and no numbers as categorical.
  bool find_categorical = false;
};

struct FIRESTEEL_API Table {
  std::vector<std::string> names;
  at::Tensor values;  ///< Of shape [rows, names].
  /// The labels of each categorical column: sorted, unless `CsvOptions::categories` gave them.
  std::map<std::string, std::vector<std::string>> categories;

  /// These three return copies, of shape [rows] or [rows, columns].
  at::Tensor column(const std::string& name) const;
  at::Tensor columns(const std::vector<std::string>& wanted) const;
  at::Tensor without(const std::vector<std::string>& unwanted) const;
};

/// Reads a table of numbers as spreadsheets and people save it. What could be read in two ways is
/// refused, with a FileError that names the line and the option that decides it.
FIRESTEEL_API Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});

}  // namespace firesteel

#include "firesteel/data/tables/csv.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "firesteel/core/host_tensor.h"
#include "firesteel/core/input_file.h"
#include "firesteel/data/tables/csv_layout.h"
#include "firesteel/data/tables/csv_numbers.h"
#include "firesteel/data/tables/text_encoding.h"

namespace firesteel {
namespace detail {
namespace {

constexpr uint64_t kMaxCsvBytes = uint64_t{4} << 30;

void check_csv_options(const CsvOptions& options) {
  constexpr std::string_view where = "read_csv";
  if (options.dtype != at::kFloat && options.dtype != at::kDouble && options.dtype != at::kLong) {
    fail(where, "expected a dtype of Float, Double or Long, got ", options.dtype);
  }
  if (options.decimal.value_or('.') != '.' && options.decimal != ',') {
    fail(where, "expected a decimal of '.' or ',', got '", *options.decimal, "'");
  }
  if (options.delimiter == '"' || options.delimiter == '\n') {
    fail(where, "a quote or the end of a line cannot be the delimiter");
  }
  if (options.skip_lines.value_or(0) < 0) {
    fail(where, "expected skip_lines of at least 0, got ", *options.skip_lines);
  }
}

struct CsvColumn {
  size_t position;
  bool categorical = false;
  std::map<std::string, int64_t> codes;
};

// Reads the rows twice: first for their number, their labels and the decimal mark.
class CsvReader {
 public:
  CsvReader(CsvLayout layout, const CsvOptions& options)
      : layout_(std::move(layout)), options_(options) {
    for (const std::string& name : options.columns) columns_.push_back({position_of(name)});
    for (size_t i = 0; options.columns.empty() && i < layout_.names.size(); ++i) {
      if (!layout_.names[i].empty()) columns_.push_back({i});
    }
    for (const std::string& name : options.categorical) {
      const size_t position = position_of(name);
      for (CsvColumn& column : columns_) column.categorical |= column.position == position;
    }
  }

  Table read() {
    const int64_t rows = survey();
    Table table{.values = host_tensor({rows, std::ssize(columns_)}, options_.dtype)};
    for (CsvColumn& column : columns_) {
      table.names.push_back(layout_.names[column.position]);
      if (!column.categorical) continue;
      auto& labels = table.categories[table.names.back()] = {};
      for (auto& [label, code] : column.codes) {
        code = std::ssize(labels);
        labels.push_back(label);
      }
    }
    if (options_.dtype == at::kFloat) fill(table.values.mutable_data_ptr<float>());
    if (options_.dtype == at::kDouble) fill(table.values.mutable_data_ptr<double>());
    if (options_.dtype == at::kLong) fill(table.values.mutable_data_ptr<int64_t>());
    return table;
  }

 private:
  size_t position_of(const std::string& name) const {
    const auto count = name.empty() ? 0 : std::ranges::count(layout_.names, name);
    if (count != 1) {
      refuse("expected one column named ", in_quotes(name), ", got ", count, "; it has ",
             quoted_list(layout_.names));
    }
    return std::ranges::find(layout_.names, name) - layout_.names.begin();
  }

  std::string place_of(const CsvRecord& row, const CsvColumn& column) const {
    return concat("line ", row.line, ", column ", in_quotes(layout_.names[column.position]));
  }

  // Passes over comments, and over the header where files were joined end to end.
  bool next_row(CsvRecords& rows, CsvRecord& row) const {
    const size_t width = layout_.names.size();
    while (rows.next(row)) {
      const bool comment = row.cells[0].starts_with("# ") && (width == 1 || row.used() < width);
      if (comment || (row.cells == layout_.names && !is_number_cell(row.cells[0]))) continue;
      if (row.cells.size() < width || row.used() > width) {
        refuse("line ", row.line, " has ", row.cells.size() < width ? row.cells.size() : row.used(),
               " cells, and the table has ", width, " columns",
               row.used() > width && layout_.delimiter == ','
                   ? "; a cell with a comma in it needs quotes"
                   : "");
      }
      for (size_t i = 0; i < width; ++i) {
        if (layout_.names[i].empty() && !row.cells[i].empty()) {
          refuse("line ", row.line, " has ", in_quotes(row.cells[i]), " in a column with no name");
        }
      }
      return true;
    }
    return false;
  }

  int64_t survey() {
    int64_t count = 0;
    int64_t total_line = 0;
    int64_t totals = 0;
    CsvRecord row;
    for (CsvRecords rows = layout_.rows; next_row(rows, row); ++count) {
      const std::string label = lower_case(row.cells[0]);
      total_line = label == "total" || label == "totals" || label == "sum" ? row.line : 0;
      totals += total_line > 0 ? 1 : 0;
      for (CsvColumn& column : columns_) {
        const std::string& cell = row.cells[column.position];
        if (!column.categorical) {
          note_decimal(row, column);
        } else if (!cell.empty()) {
          column.codes.emplace(cell, 0);
        }
      }
    }
    if (count == 0) refuse("it has a header and no rows");
    if (total_line > 0 && totals == 1)
      refuse("line ", total_line, " is a row of totals; remove it");
    choose_decimal();
    return count;
  }

  void note_decimal(const CsvRecord& row, const CsvColumn& column) {
    const std::string& cell = row.cells[column.position];
    if (options_.decimal || cell.find_first_of(".,") == std::string::npos) return;
    if (!point_.empty() && cell.find(',') == std::string::npos &&
        std::ranges::count(cell, '.') == 1) {
      return;
    }
    const bool point = number_in_cell(cell, '.').has_value();
    const bool comma = number_in_cell(cell, ',').has_value();
    if (!point && !comma) return;
    // Only a file with semicolons is likely to mean a thousand by 1.234.
    if (point && comma && layout_.delimiter != ';' && cell.find(',') == std::string::npos) return;
    std::string& witness = point && comma ? either_ : point ? point_ : comma_;
    if (witness.empty()) witness = concat(place_of(row, column), " has ", in_quotes(cell));
  }

  void choose_decimal() {
    if (!point_.empty() && !comma_.empty()) {
      refuse("it mixes decimal marks: ", point_, ", and ", comma_);
    }
    if (point_.empty() && comma_.empty() && !either_.empty()) {
      refuse(either_, ", whose mark may be a decimal one or set off thousands; pass .decimal = '.'",
             " or ','");
    }
    decimal_ = options_.decimal.value_or(comma_.empty() ? '.' : ',');
  }

  double value_at(const CsvRecord& row, const CsvColumn& column) const {
    const std::string& cell = row.cells[column.position];
    if (column.categorical && !cell.empty()) return static_cast<double>(column.codes.at(cell));
    if (const auto number = number_in_cell(cell, decimal_)) return *number;
    if (!is_missing_cell(cell)) {
      refuse(place_of(row, column), ": expected a number, got ", in_quotes(cell),
             "; name a column of labels in .categorical, or leave it out of .columns");
    }
    if (!options_.missing) {
      refuse(place_of(row, column), ": the value is missing; pass .missing to fill it in");
    }
    return *options_.missing;
  }

  template <class T>
  void fill(T* target) const {
    CsvRecord row;
    for (CsvRecords rows = layout_.rows; next_row(rows, row);) {
      for (const CsvColumn& column : columns_) {
        const double value = value_at(row, column);
        // From 2^53 on, a double may have rounded an integer.
        const bool fits =
            std::is_integral_v<T>
                ? std::abs(value) < 0x1p53 && value == std::trunc(value)
                : !std::isfinite(value) ||
                      std::abs(value) <= static_cast<double>(std::numeric_limits<T>::max());
        if (!fits) {
          refuse(place_of(row, column), ": ", in_quotes(row.cells[column.position]),
                 " does not fit the dtype ", options_.dtype);
        }
        *target++ = static_cast<T>(value);
      }
    }
  }

  CsvLayout layout_;
  const CsvOptions& options_;
  std::vector<CsvColumn> columns_;
  // The first cell that needs a decimal point, that needs a comma, and that reads with either.
  std::string point_;
  std::string comma_;
  std::string either_;
  char decimal_ = '.';
};

}  // namespace
}  // namespace detail

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  detail::check_csv_options(options);
  return detail::reading(path, [&] {
    const std::string text =
        detail::decode_text(detail::InputFile(path).read_all(detail::kMaxCsvBytes));
    return detail::CsvReader(detail::find_csv_layout(text, options), options).read();
  });
}

}  // namespace firesteel

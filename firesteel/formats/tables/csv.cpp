#include "firesteel/formats/tables/csv.h"

#include <algorithm>
#include <cmath>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/tables/csv_decimal.h"
#include "firesteel/formats/tables/csv_footer.h"
#include "firesteel/formats/tables/csv_labels.h"
#include "firesteel/formats/tables/csv_numbers.h"
#include "firesteel/formats/tables/csv_rows.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/text_encoding.h"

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
  if (options.delimiter == '"' || options.delimiter == '\n' || options.delimiter == '\r') {
    fail(where, "a quote or the end of a line cannot be the delimiter");
  }
  for (const auto& lines : {options.skip_lines, options.skip_last_lines}) {
    if (lines.value_or(0) < 0) {
      fail(where, "expected skip_lines and skip_last_lines of at least 0, got ", *lines);
    }
  }
}

std::string_view dtype_name(at::ScalarType type) {
  if (type == at::kLong) return "Long (int64)";
  return type == at::kFloat ? "Float (float32)" : "Double (float64)";
}

// Reads the rows twice: first for their number, their labels and the decimal mark.
class CsvReader {
 public:
  CsvReader(CsvLayout layout, const CsvOptions& options)
      : layout_(std::move(layout)), options_(options) {
    std::vector<size_t> positions = layout_.chosen;
    for (size_t i = 0; layout_.chosen.empty() && i < layout_.columns.size(); ++i) {
      positions.push_back(i);
    }
    for (const size_t position : positions) {
      const CsvColumn& column = layout_.columns[position];
      sources_.push_back({position, &column, column.named || !layout_.chosen.empty()});
      if (column.categorical) sources_.back().labels = std::make_unique<LabelCodes>(column.labels);
    }
    for (const std::string& mark : options.missing_marks) {
      if (const auto number = number_in_cell(mark, '.')) missing_numbers_.push_back(*number);
    }
  }

  Table read() {
    const int64_t rows = survey();
    std::erase_if(sources_, [](const Source& source) { return !source.in_use; });
    Table table{.values = host_tensor({rows, std::ssize(sources_)}, options_.dtype)};
    // The labels are found under the name as the options spell it, composed or not.
    std::unordered_map<std::string, const std::string*> spellings;
    for (const auto& name : options_.categorical) spellings[composed(name)] = &name;
    for (const auto& [name, labels] : options_.categories) spellings[composed(name)] = &name;
    for (const Source& source : sources_) {
      const std::string& name = table.names.emplace_back(source.column->name);
      if (!source.labels) continue;
      const auto spelled = spellings.find(name);
      table.categories[spelled == spellings.end() ? name : *spelled->second] =
          source.labels->assign_codes(name, options_);
    }
    if (options_.dtype == at::kFloat) fill(table.values.mutable_data_ptr<float>());
    if (options_.dtype == at::kDouble) fill(table.values.mutable_data_ptr<double>());
    if (options_.dtype == at::kLong) fill(table.values.mutable_data_ptr<int64_t>());
    return table;
  }

 private:
  // A column that is read. One with no name is left out unless some row uses it.
  struct Source {
    size_t position;
    const CsvColumn* column;
    bool in_use;
    std::unique_ptr<LabelCodes> labels;
  };

  int64_t survey() {
    DecimalSurvey decimal(layout_.delimiter);
    int64_t count = 0;
    TotalsSearch totals;
    bool after_gap = false;
    CsvRows rows(layout_, options_);
    for (CsvRecord row; rows.next(row); ++count) {
      totals.note(row);
      for (Source& source : sources_) {
        if (source.position >= row.cells.size()) break;
        const CsvCell& cell = row.cells[source.position];
        source.in_use |= !cell.text.empty() || row.cells.size() == 1;
        if (source.labels) {
          source.labels->note(cell, row.line);
        } else if (!options_.decimal && !is_own_mark(cell)) {
          decimal.note(cell, row.line, source.column->name);
        }
      }
      after_gap = rows.after_gap();
      std::swap(row, last_row_);
    }
    if (count == 0) refuse("it has ", layout_.header ? "a header and " : "", "no rows");
    if (count > 1 && !options_.skip_last_lines) check_last_rows(totals, after_gap);
    decimal_ = options_.decimal ? *options_.decimal : decimal.choose();
    return count;
  }

  void check_last_rows(const TotalsSearch& totals, bool after_gap) const {
    if (!layout_.shape.has_numbers()) return;
    if (const auto row = totals.found()) refuse_footer(*row, layout_.text, "a row of totals");
    if (after_gap && last_row_.used() == 1 && is_text_cell(last_row_.cells[0], options_)) {
      refuse_footer(last_row_, layout_.text, "a note below the table");
    }
  }

  // Such a mark may look like a number, as -999 does.
  bool is_own_mark(const CsvCell& cell) const {
    return !options_.missing_marks.empty() && is_missing_number(cell.text, options_.missing_marks);
  }

  template <class... Parts>
  [[noreturn]] void refuse_cell(const CsvRecord& row, const Source& source,
                                const Parts&... parts) const {
    refuse(cell_place(row.line, source.column->name), ": ", parts...);
  }

  [[noreturn]] void refuse_text(const CsvRecord& row, const Source& source) const {
    const std::string_view cell = row.cells[source.position].text;
    std::string advice = "name a column of labels in .categorical, or leave it out of .columns";
    if (is_number_cell(cell)) {
      advice = concat("the decimal mark is '", decimal_, "', and .decimal changes that");
    } else if (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?'))) {
      advice = "that is a spreadsheet's error; mend it, or list it in .missing_marks";
    } else if (source.position == 0 && layout_.header && !source.column->named) {
      advice = "if these are the names of the rows, list the other columns in .columns";
    } else if (is_spoilt_number(cell)) {
      advice = "write it as a plain number, " + advice;
    } else if (layout_.shape.text_among_numbers(row) != nullptr &&
               std::ranges::none_of(row.cells, is_number_cell, &CsvCell::text)) {
      advice =
          concat("pass .skip_lines = ", row.line - 1, " if that line is the header or ", row.line,
                 " if it is a title, .skip_last_lines if it is a footer, or else ", advice);
    }
    refuse_cell(row, source, "expected a number, got ", in_quotes(cell), "; ", advice);
  }

  template <class T>
  T convert(double value, std::string_view cell, const CsvRecord& row, const Source& source) const {
    if (const std::optional<T> number = number_as<T>(value, cell, decimal_)) return *number;
    std::string_view advice = "name the column in .categorical, or leave it out of .columns";
    const bool as_double = number_as<double>(value, cell, decimal_).has_value();
    const bool as_long = number_as<int64_t>(value, cell, decimal_).has_value();
    if (as_double) advice = "pass .dtype = torch::kDouble";
    if (as_long)
      advice = as_double ? "pass .dtype = torch::kDouble or kLong" : "pass .dtype = torch::kLong";
    refuse_cell(row, source, in_quotes(cell), " does not fit the dtype ",
                dtype_name(options_.dtype), "; ", advice);
  }

  template <class T>
  T missing_value(const CsvRecord& row, const Source& source) {
    const std::string_view cell = row.cells[source.position].text;
    if (!options_.missing) {
      // Text in a later row tells more about what is wrong, so this error waits.
      if (first_missing_.empty()) {
        first_missing_ =
            concat(cell_place(row.line, source.column->name),
                   ": the value is missing; pass .missing to", " fill it in",
                   source.labels && !cell.empty()
                       ? concat(", or .missing_marks = {\"\"} if ", in_quotes(cell), " is a label")
                       : "");
      }
      return 0;
    }
    const double value = *options_.missing;
    if (source.labels && source.labels->is_found_code(value)) {
      refuse_cell(row, source, "the label is missing, and .missing = ", value, " is the code of",
                  " another label; pass one such as -1, or choose the codes with .categories");
    }
    const bool whole = value >= -0x1p63 && value < 0x1p63 && value == std::trunc(value);
    const bool fits =
        whole ? static_cast<double>(static_cast<T>(value)) == value
              : !std::is_integral_v<T> && std::isinf(value) == std::isinf(static_cast<T>(value));
    if (!fits) {
      refuse_cell(row, source, ".missing = ", value, " does not fit the dtype ",
                  dtype_name(options_.dtype));
    }
    return static_cast<T>(value);
  }

  template <class T>
  T label_at(const CsvRecord& row, const Source& source) {
    const CsvCell& cell = row.cells[source.position];
    const int64_t code = source.labels->code(cell);
    if (code == LabelCodes::kMissing) return missing_value<T>(row, source);
    if (code == LabelCodes::kUnknown) {
      refuse_cell(row, source, "the label ", in_quotes(cell.text), " is not in .categories, which",
                  " has ", quoted_list(*source.column->labels));
    }
    if (static_cast<int64_t>(static_cast<T>(code)) != code) {
      refuse_cell(row, source, "the code ", code, " does not fit the dtype ",
                  dtype_name(options_.dtype), "; pass .dtype = torch::kDouble or kLong");
    }
    return static_cast<T>(code);
  }

  template <class T>
  T number_in(const CsvRecord& row, const Source& source, ColumnSum& sum) {
    const CsvCell& cell = row.cells[source.position];
    const auto value = is_own_mark(cell) ? std::nullopt : number_in_cell(cell.text, decimal_);
    if (value && std::ranges::count(missing_numbers_, *value) == 0) {
      sum.add(*value);
      return convert<T>(*value, cell.text, row, source);
    }
    if (!value && !is_missing_number(cell.text, options_.missing_marks)) refuse_text(row, source);
    sum.add(0);
    return missing_value<T>(row, source);
  }

  template <class T>
  void fill(T* target) {
    std::vector<ColumnSum> sums(sources_.size());
    CsvRows rows(layout_, options_);
    for (CsvRecord row; rows.next(row);) {
      for (size_t i = 0; i < sources_.size(); ++i) {
        const Source& source = sources_[i];
        *target++ = source.labels ? label_at<T>(row, source) : number_in<T>(row, source, sums[i]);
      }
    }
    // Totals in any language, or with no label.
    if (!options_.skip_last_lines && !is_number_cell(last_row_.cells[0].text) &&
        ends_in_sums(sums)) {
      refuse_footer(last_row_, layout_.text, "a row of totals");
    }
    if (!first_missing_.empty()) refuse(first_missing_);
  }

  const CsvLayout layout_;
  const CsvOptions& options_;
  std::vector<Source> sources_;
  std::vector<double> missing_numbers_;  // Marks that count however they are spelled.
  CsvRecord last_row_;
  char decimal_ = '.';
  std::string first_missing_;
};

}  // namespace
}  // namespace detail

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  detail::check_csv_options(options);
  return detail::reading(path, [&] {
    try {
      const std::string text = detail::read_text(path, options.encoding, detail::kMaxCsvBytes);
      return detail::CsvReader(detail::find_csv_layout(text, options), options).read();
    } catch (const std::bad_alloc&) {
      detail::refuse("it is read whole, and does not fit in memory");
    } catch (const c10::Error& error) {
      detail::refuse("its values do not fit in memory: ", detail::message_of(error));
    }
  });
}

}  // namespace firesteel

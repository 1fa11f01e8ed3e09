// Answers each line of JSON on stdin, {"path": ..., "options": {...}}, with one that has the table
// that read_csv gave, or its error. Values are text, since JSON has no NaN.

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <span>

#include "firesteel/formats/tables/csv.h"

namespace {

using Json = nlohmann::json;

firesteel::CsvOptions options_of(const Json& given) {
  firesteel::CsvOptions options;
  for (const auto& [name, value] : given.items()) {
    if (name == "columns") {
      value.get_to(options.columns);
    } else if (name == "categorical") {
      value.get_to(options.categorical);
    } else if (name == "categories") {
      value.get_to(options.categories);
    } else if (name == "merge_similar_labels") {
      options.merge_similar_labels = value.get<bool>();
    } else if (name == "missing") {
      options.missing = value == "nan" ? NAN : value.get<double>();
    } else if (name == "missing_marks") {
      value.get_to(options.missing_marks);
    } else if (name == "dtype") {
      options.dtype = value == "int64" ? at::kLong : value == "float64" ? at::kDouble : at::kFloat;
    } else if (name == "delimiter" || name == "decimal") {
      (name == "decimal" ? options.decimal : options.delimiter) = value.get<std::string>().at(0);
    } else if (name == "header" || name == "keep_empty_rows") {
      (name == "header" ? options.header : options.keep_empty_rows) = value.get<bool>();
    } else if (name == "skip_lines" || name == "skip_last_lines") {
      (name == "skip_lines" ? options.skip_lines : options.skip_last_lines) = value.get<int64_t>();
    } else if (name == "encoding") {
      value.get_to(options.encoding);
    } else {
      throw std::invalid_argument("there is no option " + name);
    }
  }
  return options;
}

template <class T>
std::string text_of(const at::Tensor& values) {
  std::ostringstream text;
  text << std::setprecision(17);
  for (const T value : std::span(values.const_data_ptr<T>(), values.numel())) text << value << ' ';
  return text.str();
}

Json answer(const Json& request) {
  try {
    const firesteel::Table table = firesteel::read_csv(request.at("path").get<std::string>(),
                                                       options_of(request.at("options")));
    const bool whole = table.values.scalar_type() == at::kLong;
    return {{"names", table.names},
            {"categories", table.categories},
            {"values", whole ? text_of<int64_t>(table.values)
                             : text_of<double>(table.values.to(at::kDouble))}};
  } catch (const firesteel::FileError& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(Json::parse(line)) << '\n' << std::flush;
  }
}

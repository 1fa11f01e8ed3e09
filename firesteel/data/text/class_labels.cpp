#include "firesteel/data/text/class_labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel::detail {
namespace {

// A number in quotes counts, since that is what a table's cells often become.
std::optional<double> label_number(const Value& label) {
  std::optional<double> number;
  if (label.kind() == Value::Kind::boolean) number = label.as<bool>() ? 1 : 0;
  if (label.kind() == Value::Kind::string) number = parse_number<double>(label.as<std::string>());
  if (label.kind() == Value::Kind::integer || label.kind() == Value::Kind::real) {
    number = label.as<double>();
  }
  return number && std::isfinite(*number) ? number : std::nullopt;
}

class LabelNumbering {
 public:
  LabelNumbering(const Records& records, EncodedRecords& encoded, TextOptions& options)
      : records_(records), encoded_(encoded), options_(options) {}

  int64_t run() {
    bool has_names = false;
    bool has_fractions = false;
    for (const auto& label : encoded_.labels) {
      const std::optional<double> number = label_number(label.value);
      if (!number && label.value.kind() != Value::Kind::string) wrong(label, "a name or a number");
      has_names |= !number;
      has_fractions |= number && *number != std::floor(*number);
    }
    if (options_.task == TextTask::automatic) {
      const bool are_numbers = has_fractions && !has_names && options_.classes.empty();
      options_.task = are_numbers ? TextTask::regression : TextTask::classification;
    }
    if (options_.task == TextTask::regression) return as_numbers();
    if (options_.classes.empty() && has_names) find_classes();
    return options_.classes.empty() ? as_indices() : by_name();
  }

 private:
  [[noreturn]] void wrong(const EncodedRecords::Label& label, std::string_view wanted) const {
    const bool is_text = label.value.kind() == Value::Kind::string;
    fail("TextDataset", records_.place(label.record), ": expected as its label ", wanted, ", got ",
         in_quotes(is_text ? label.value.as<std::string>() : concat(label.value)));
  }

  int64_t as_numbers() {
    for (size_t i = 0; i < encoded_.labels.size(); ++i) {
      const std::optional<double> number = label_number(encoded_.labels[i].value);
      if (!number) wrong(encoded_.labels[i], "a number");
      encoded_.samples[i].value = *number;
    }
    return 0;
  }

  int64_t as_indices() {
    constexpr double kMostClasses = 1 << 24;
    as_numbers();
    double greatest = 0;
    for (size_t i = 0; i < encoded_.labels.size(); ++i) {
      const double number = encoded_.samples[i].value;
      if (number < 0 || number >= kMostClasses || number != std::floor(number)) {
        wrong(encoded_.labels[i], "a class's number from 0 on, or one of .classes");
      }
      greatest = std::max(greatest, number);
    }
    return static_cast<int64_t>(greatest) + 1;
  }

  void find_classes() {
    std::set<std::string> names;
    std::map<std::string, std::string> by_word;
    for (const auto& label : encoded_.labels) {
      if (label.value.kind() != Value::Kind::string) {
        wrong(label, "a name, as other records have, or else .classes to say what numbers mean");
      }
      const auto& name = label.value.as<std::string>();
      if (!names.insert(name).second) continue;
      if (const auto [like, is_new] = by_word.emplace(folded_word(name), name); !is_new) {
        wrong(label, in_quotes(like->second) + " as before, or else .classes that has both");
      }
    }
    options_.classes.assign(names.begin(), names.end());
  }

  // A number is a place among the classes, unless they have numbers for names.
  int64_t by_name() {
    std::map<std::string, double> places;
    bool are_numbers = false;
    for (const std::string& name : options_.classes) {
      if (!places.emplace(name, places.size()).second) {
        fail("TextDataset", "expected different .classes, got ", in_quotes(name), " twice");
      }
      are_numbers |= label_number(name).has_value();
    }
    for (size_t i = 0; i < encoded_.labels.size(); ++i) {
      const Value& label = encoded_.labels[i].value;
      const auto named = places.find(plain_text(label));
      const double place = named != places.end() ? named->second
                           : are_numbers         ? -1
                                                 : label_number(label).value_or(-1);
      if (place < 0 || place >= static_cast<double>(places.size()) || place != std::floor(place)) {
        wrong(encoded_.labels[i], "one of the classes " + quoted_list(options_.classes));
      }
      encoded_.samples[i].value = place;
    }
    return std::ssize(places);
  }

  const Records& records_;
  EncodedRecords& encoded_;
  TextOptions& options_;
};

}  // namespace

int64_t number_labels(const Records& records, EncodedRecords& encoded, TextOptions& options) {
  return LabelNumbering(records, encoded, options).run();
}

}  // namespace firesteel::detail

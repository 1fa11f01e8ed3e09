#include "firesteel/formats/text/record_spans.h"

#include <algorithm>

#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kBlanks = " \t\n\f\v";

class JsonSplitter {
 public:
  explicit JsonSplitter(std::string_view text) : text_(text) {}

  std::vector<RecordSpan> split() {
    skip_gap();
    const bool in_array = take('[');
    std::vector<RecordSpan> spans;
    for (skip_gap(); !ended() && !(in_array && text_[at_] == ']'); skip_gap()) {
      spans.push_back(object());
      skip_gap();
      take(',');
    }
    if (in_array && !take(']')) refuse("line ", line_, ": it is cut short, with its array open");
    skip_gap();
    if (!ended()) {
      refuse("line ", line_, ": expected nothing after the array of records, got ", rest_of_line());
    }
    return spans;
  }

 private:
  bool ended() const { return at_ >= text_.size(); }

  bool take(char wanted) {
    if (ended() || text_[at_] != wanted) return false;
    ++at_;
    return true;
  }

  // Files that were joined with `cat` have a byte-order mark for each.
  void skip_gap() {
    constexpr std::string_view kMark = "\ufeff";
    while (!ended()) {
      if (text_.substr(at_).starts_with(kMark)) {
        at_ += kMark.size();
      } else if (kBlanks.find(text_[at_]) != std::string_view::npos) {
        line_ += text_[at_++] == '\n' ? 1 : 0;
      } else {
        return;
      }
    }
  }

  std::string rest_of_line() const {
    return in_quotes(text_.substr(at_, text_.find('\n', at_) - at_));
  }

  void skip_string() {
    for (++at_; !ended() && text_[at_] != '\n'; ++at_) {
      if (text_[at_] == '"') return;
      if (text_[at_] == '\\' && !text_.substr(at_ + 1).starts_with('\n')) ++at_;
    }
    refuse("line ", line_,
           ended() ? ": it is cut short, inside a string"
                   : ": a string is still open where the line ends; write a quote"
                     " in it as \\\" and a line break as \\n");
  }

  RecordSpan object() {
    if (text_[at_] != '{') {
      refuse("line ", line_, R"(: expected a JSON object, such as {"text": "..."}, got )",
             rest_of_line());
    }
    RecordSpan span{at_, 0, line_};
    int64_t depth = 0;
    do {
      const char c = text_[at_];
      if (c == '"') skip_string();
      depth += c == '{' ? 1 : c == '}' ? -1 : 0;
      line_ += c == '\n' ? 1 : 0;
      ++at_;
    } while (depth > 0 && !ended());
    if (depth > 0) refuse("line ", span.line, ": the record that begins here has no closing '}'");
    span.size = at_ - span.offset;
    try {
      parse_json(text_.substr(span.offset, span.size));
    } catch (const Error& error) {
      refuse("line ", span.line, ": in the record that begins here, ", error.what(),
             std::string_view(error.what()).starts_with("its JSON is broken")
                 ? "; JSON has no NaN, Infinity, comment, single quote or comma before a bracket"
                 : "");
    }
    return span;
  }

  std::string_view text_;
  size_t at_ = 0;
  int64_t line_ = 1;
};

}  // namespace

std::vector<RecordSpan> plain_text_spans(std::string_view text, TextUnit unit) {
  if (text.find_first_not_of(kBlanks) == std::string_view::npos) return {};
  if (unit == TextUnit::file) return {{0, text.size(), 1}};
  std::vector<RecordSpan> spans;
  bool open = false;
  int64_t line = 1;
  for (size_t begin = 0; begin < text.size(); ++line) {
    const size_t end = std::min(text.find('\n', begin), text.size());
    const bool blank =
        text.substr(begin, end - begin).find_first_not_of(kBlanks) == std::string_view::npos;
    if (!blank && !open) spans.push_back({begin, 0, line});
    if (!blank) spans.back().size = end - spans.back().offset;
    open = !blank && unit == TextUnit::paragraph;
    begin = end + 1;
  }
  return spans;
}

std::vector<RecordSpan> json_spans(std::string_view text) { return JsonSplitter(text).split(); }

bool starts_as_json_lines(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  if (!text.starts_with('{')) return false;
  try {
    parse_json(text.substr(0, text.find('\n')));
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace firesteel::detail

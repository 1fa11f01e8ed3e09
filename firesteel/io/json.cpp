#include "firesteel/io/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "firesteel/core/text.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

// Builds Values from the parser's events. nlohmann's own ordered document takes quadratic time in
// the number of keys, and has no limit on depth.
class ValueBuilder {
 public:
  explicit ValueBuilder(size_t most_values) : most_values_(most_values) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    const bool fits = value <= static_cast<uint64_t>(std::numeric_limits<int64_t>::max());
    return add(fits ? Value(value) : Value(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(true); }
  bool start_array(size_t /*size*/) { return open(false); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    if (open_.back().dict.contains(name)) refuse("its JSON has ", in_quotes(name), " twice");
    open_.back().key = std::move(name);
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const std::exception& /*error*/) {
    refuse("its JSON is broken at character ", position);
  }

  Value result;

 private:
  struct Container {
    bool is_dict;
    Dict dict;
    Value::List list;
    std::string key;
  };

  bool open(bool is_dict) {
    if (open_.size() == kMaxNesting) refuse("its JSON nests deeper than ", kMaxNesting, " levels");
    open_.push_back({.is_dict = is_dict});
    return true;
  }

  bool close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    return add(done.is_dict ? Value(std::move(done.dict)) : Value(std::move(done.list)));
  }

  bool add(Value value) {
    if (++count_ > most_values_) refuse("its JSON has more than ", most_values_, " values");
    if (open_.empty()) {
      result = std::move(value);
    } else if (Container& parent = open_.back(); parent.is_dict) {
      parent.dict[parent.key] = std::move(value);
    } else {
      parent.list.push_back(std::move(value));
    }
    return true;
  }

  size_t most_values_;
  std::vector<Container> open_;
  size_t count_ = 0;
};

enum class JsonDialect : uint8_t { exact, log };

// Walks a Value, and has nlohmann write the strings and the exact numbers. Its own `dump` cannot
// write a log: it would turn NaN into null, and 1 into 1.0.
class JsonWriter {
 public:
  JsonWriter(JsonDialect dialect, size_t most_values)
      : is_log_(dialect == JsonDialect::log), most_values_(most_values) {}

  void write(const Value& value, size_t depth) {
    if (++count_ > most_values_) {
      refuse("it has more than ", most_values_, " values; keep long lists of numbers in tensors");
    }
    switch (value.kind()) {
      case Value::Kind::null:
        return scalar(nullptr);
      case Value::Kind::boolean:
        return scalar(value.as<bool>());
      case Value::Kind::integer:
        text += std::to_string(value.as<int64_t>());
        return;
      case Value::Kind::real:
        return is_log_ ? log_number(value.as<double>()) : scalar(value.as<double>());
      case Value::Kind::string:
        return string(value.as<std::string>());
      default:
        if (depth == kMaxNesting) refuse("it nests deeper than ", kMaxNesting, " levels");
        return value.kind() == Value::Kind::list ? list(value.as<Value::List>(), depth + 1)
                                                 : dict(value.as<Dict>(), depth + 1);
    }
  }

  void dict(const Dict& entries, size_t depth) {
    const char* separator = "";
    text += '{';
    for (const auto& [name, item] : entries) {
      text += std::exchange(separator, ",");
      string(name);
      text += ':';
      write(item, depth);
    }
    text += '}';
  }

  std::string text;

 private:
  void scalar(const nlohmann::json& value) { text += value.dump(); }

  void log_number(double number) {
    if (!std::isfinite(number)) return string(exact_number(number));
    text += exact_number(number);
  }

  void string(const std::string& value) {
    const auto is_plain = [](char c) {
      return c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '<';
    };
    if (std::ranges::all_of(value, is_plain)) {
      text.append(1, '"').append(value).append(1, '"');  // Several times quicker than `dump`.
    } else if (is_log_) {
      log_string(value);
    } else {
      if (!is_utf8(value)) refuse(in_quotes(value), " is not UTF-8");
      scalar(value);
    }
  }

  // Python's `splitlines` ends a line at the last three, which JSON leaves as they are.
  void log_string(const std::string& value) {
    const std::string json = nlohmann::json(valid_utf8(value)).dump();
    for_each_code_point(json, [this](char32_t code, std::string_view bytes) {
      text += code == '<'      ? "\\u003c"
              : code == 0x85   ? "\\u0085"
              : code == 0x2028 ? "\\u2028"
              : code == 0x2029 ? "\\u2029"
                               : bytes;
    });
  }

  void list(const Value::List& items, size_t depth) {
    const char* separator = "";
    text += '[';
    for (const Value& item : items) {
      text += std::exchange(separator, ",");
      write(item, depth);
    }
    text += ']';
  }

  bool is_log_;
  size_t most_values_;
  size_t count_ = 0;
};

}  // namespace

Value parse_json(std::string_view text, size_t most_values) {
  // The parser would take it for the end of the text.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    refuse("its JSON is broken at character ", zero + 1);
  }
  ValueBuilder builder(most_values);
  nlohmann::json::sax_parse(text, &builder);
  return std::move(builder.result);
}

std::string write_json(const Value& value, size_t most_values) {
  JsonWriter writer(JsonDialect::exact, most_values);
  writer.write(value, 0);
  return std::move(writer.text);
}

std::string write_log_json(const Dict& fields) {
  JsonWriter writer(JsonDialect::log, SIZE_MAX);
  writer.dict(fields, 1);
  return std::move(writer.text);
}

std::string open_log_json_list(Dict fields, std::string_view list) {
  fields[list] = Value::List();
  std::string json = write_log_json(fields);
  json.resize(json.size() - std::string_view("]}").size());
  return json;
}

}  // namespace firesteel::detail

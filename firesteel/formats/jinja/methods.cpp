#include <utf8proc.h>

#include <algorithm>
#include <ctime>
#include <iomanip>

#include "firesteel/core/refusal.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/jinja/builtins.h"

namespace firesteel::detail::jinja {
namespace {

bool is_python_space(char32_t code) {
  const utf8proc_property_t* about = utf8proc_get_property(static_cast<int32_t>(code));
  return about->category == UTF8PROC_CATEGORY_ZS || about->bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         about->bidi_class == UTF8PROC_BIDI_CLASS_B || about->bidi_class == UTF8PROC_BIDI_CLASS_S;
}

template <class Strips>
std::string_view stripped_of(std::string_view text, bool left, bool right, const Strips& strips) {
  while (left && !text.empty() && strips(text)) text.remove_prefix(first_code_point(text).bytes);
  while (right && !text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xc0) == 0x80) --last;
    if (!strips(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

Datum strip(std::string_view name, const std::string& text, const Datum& set, Fuel& fuel) {
  const bool left = name != "rstrip";
  const bool right = name != "lstrip";
  if (set.is(Datum::Type::none)) return Datum::of_text(std::string(stripped(text, left, right)));
  return Datum::of_text(std::string(stripped_of(text, left, right, [&](std::string_view rest) {
    fuel.spend(set.weight);
    return set.text().find(rest.substr(0, first_code_point(rest).bytes)) != std::string::npos;
  })));
}

// Letter by letter, so the few that become two in Python, such as an upper-case ß, do not.
Datum recased(std::string_view name, const std::string& text) {
  std::string out;
  bool follows_letter = false;
  for_each_code_point(text, [&](char32_t code, std::string_view /*bytes*/) {
    const auto c = static_cast<int32_t>(code);
    const bool raises = name == "upper" || (name == "capitalize" && out.empty()) ||
                        (name == "title" && !follows_letter);
    out += utf8_of(raises ? utf8proc_toupper(c) : utf8proc_tolower(c));
    follows_letter = utf8proc_toupper(c) != utf8proc_tolower(c);
  });
  return Datum::of_text(std::move(out));
}

Datum::Items split(std::string_view text, const Datum& separator, int64_t most, Fuel& fuel) {
  const bool by_spaces = separator.is(Datum::Type::none);
  if (!by_spaces && separator.text().empty()) refuse("Firesteel cannot split at an empty string");
  fuel.spend(std::ssize(text), separator.weight / 64);
  Datum::Items parts;
  while (true) {
    if (by_spaces) text = stripped(text, true, false);
    if (by_spaces && text.empty()) return parts;
    size_t end = 0;
    if (std::ssize(parts) == most) {
      end = std::string_view::npos;
    } else if (by_spaces) {
      while (end < text.size() && !is_python_space(first_code_point(text.substr(end)).value)) {
        end += first_code_point(text.substr(end)).bytes;
      }
    } else {
      end = text.find(separator.text());
    }
    fuel.spend(2 * Fuel::kItem);
    parts.push_back(Datum::of_text(std::string(text.substr(0, end))));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + (by_spaces ? 0 : separator.text().size()));
  }
}

Datum joined(const Datum::Items& parts, const std::string& separator, Fuel& fuel) {
  fuel.spend(std::ssize(parts), std::ssize(separator));
  std::string text;
  for (const Datum& part : parts) text += (&part == parts.data() ? "" : separator) + part.text();
  return Datum::of_text(std::move(text));
}

Datum string_method(std::string_view name, const std::string& text, const CallArguments& given,
                    Fuel& fuel) {
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    given.allow(name, {"chars"});
    return strip(name, text, given.get(0, "chars", Datum::none()), fuel);
  }
  if (name == "upper" || name == "lower" || name == "title" || name == "capitalize") {
    given.allow(name, {});
    return recased(name, text);
  }
  if (name == "startswith" || name == "endswith") {
    given.allow(name, {"part"});
    const Datum part = given.get(0, "");
    const Datum::Items parts = part.is(Datum::Type::list) ? part.elements() : Datum::Items{part};
    return Datum::of_bool(std::ranges::any_of(parts, [&](const Datum& one) {
      return name == "startswith" ? text.starts_with(one.text()) : text.ends_with(one.text());
    }));
  }
  if (name == "split") {
    given.allow(name, {"sep", "maxsplit"});
    return Datum::of_items(split(text, given.get(0, "sep", Datum::none()),
                                 given.get(1, "maxsplit", Datum::of_int(-1)).integer(), fuel));
  }
  if (name == "replace") {
    given.allow(name, {"old", "new", "count"});
    const int64_t count = given.get(2, "count", Datum::of_int(-1)).integer();
    return joined(split(text, Datum::of_text(given.get(0, "old").text()), count, fuel),
                  given.get(1, "new").text(), fuel);
  }
  if (name == "join") {
    given.allow(name, {"items"});
    return joined(elements_of(given.get(0, ""), fuel), text, fuel);
  }
  refuse("Firesteel lacks the method ", in_quotes(name), " of a string");
}

Datum dict_method(std::string_view name, const Datum& dict, const CallArguments& given) {
  if (name == "get") {
    given.allow(name, {"key", "default"});
    const Datum* found = dict.find(given.get(0, ""));
    return found != nullptr ? *found : given.get(1, "", Datum::none());
  }
  if (name != "items" && name != "keys" && name != "values") {
    refuse("Firesteel lacks the method ", in_quotes(name), " of a dict");
  }
  given.allow(name, {});
  const Datum::Items& entries = dict.body->items;
  Datum::Items items;
  for (size_t i = 0; i < entries.size(); i += 2) {
    items.push_back(name == "items" ? Datum::of_items({entries[i], entries[i + 1]})
                                    : entries[name == "keys" ? i : i + 1]);
  }
  return Datum::of_items(std::move(items));
}

Datum range_of(const CallArguments& given, Fuel& fuel) {
  constexpr int64_t kFarthest = int64_t{1} << 40;
  given.allow("range", {"start", "stop", "step"});
  const bool has_start = given.by_position.size() > 1;
  const int64_t start = has_start ? given.get(0, "").integer() : 0;
  const int64_t stop = given.get(has_start ? 1 : 0, "").integer();
  const int64_t step = given.get(2, "", Datum::of_int(1)).integer();
  for (const int64_t number : {start, stop, step}) {
    if (step == 0 || number < -kFarthest || number > kFarthest) refuse("a range has no end");
  }
  fuel.spend((stop - start) / step, Fuel::kItem);
  Datum::Items items;
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
    items.push_back(Datum::of_int(i));
  }
  return Datum::of_items(std::move(items));
}

}  // namespace

std::string_view stripped(std::string_view text, bool left, bool right) {
  return stripped_of(text, left, right, [](std::string_view rest) {
    return is_python_space(first_code_point(rest).value);
  });
}

Datum call_method(std::string_view name, const Datum& object, const CallArguments& arguments,
                  Fuel& fuel) {
  if (object.is(Datum::Type::string)) return string_method(name, object.text(), arguments, fuel);
  if (object.is(Datum::Type::dict)) return dict_method(name, object, arguments);
  refuse("Firesteel lacks the method ", in_quotes(name), " of ", object.description());
}

bool is_builtin_function(std::string_view name) {
  return name == "range" || name == "namespace" || name == "dict" || name == "raise_exception" ||
         name == "strftime_now";
}

Datum call_builtin_function(std::string_view name, const CallArguments& arguments, Fuel& fuel) {
  if (name == "range") return range_of(arguments, fuel);
  if (name == "raise_exception") {
    refuse("it rejects the chat: ", in_quotes(printed(arguments.get(0, "message"))));
  }
  if (name == "strftime_now") {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    localtime_r(&now, &local);
    const Datum format = arguments.get(0, "format");
    return Datum::of_text(valid_utf8(concat(std::put_time(&local, format.text().c_str()))));
  }
  if (!arguments.by_position.empty()) {
    refuse("Firesteel's ", in_quotes(name), " takes only named arguments");
  }
  fuel.spend(std::ssize(arguments.by_name), std::ssize(arguments.by_name));
  Datum::Items entries;
  for (const auto& [key, value] : arguments.by_name) put_entry(entries, Datum::of_text(key), value);
  return Datum::of_items(std::move(entries),
                         name == "dict" ? Datum::Type::dict : Datum::Type::space);
}

}  // namespace firesteel::detail::jinja

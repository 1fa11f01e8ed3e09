#pragma once

// What a template can do with values. One whose result can be much larger than its arguments spends
// the fuel for it first; the interpreter spends the rest.

#include <string_view>

#include "firesteel/formats/jinja/datum.h"

namespace firesteel::detail::jinja {

// operators.cpp
Datum binary_operation(std::string_view sign, const Datum& a, const Datum& b, Fuel& fuel);
Datum item_of(const Datum& object, const Datum& key, Fuel& fuel);
Datum slice_of(const Datum& object, const Datum& start, const Datum& stop, const Datum& step,
               Fuel& fuel);
/// `elements()`, paid for.
Datum::Items elements_of(const Datum& object, Fuel& fuel);

// filters.cpp
Datum apply_filter(std::string_view name, const Datum& value, const CallArguments& arguments,
                   Fuel& fuel);
bool apply_test(std::string_view name, const Datum& value, const CallArguments& arguments,
                Fuel& fuel);

// methods.cpp
Datum call_method(std::string_view name, const Datum& object, const CallArguments& arguments,
                  Fuel& fuel);
bool is_builtin_function(std::string_view name);
Datum call_builtin_function(std::string_view name, const CallArguments& arguments, Fuel& fuel);
/// Without what Python takes for white space, at these ends.
std::string_view stripped(std::string_view text, bool left, bool right);

// printing.cpp
/// Python's `str`, but nothing for what is undefined.
std::string printed(const Datum& value);
/// Python's `json.dumps`, with the arguments of Transformers' `tojson`.
std::string printed_as_json(const Datum& value, const CallArguments& arguments, Fuel& fuel);
std::string utf8_of(char32_t code);

}  // namespace firesteel::detail::jinja

#include "firesteel/formats/pt2/pt2_json.h"

#include <map>

#include "firesteel/core/refusal.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

const Dict::Entry& only_entry(const Value& value) {
  const Dict& object = value.as<Dict>("a union");
  if (object.size() != 1) refuse("expected a union in its JSON to have 1 key, got ", object.size());
  return *object.begin();
}

const std::map<int64_t, c10::ScalarType>& numbered_dtypes() {
  using enum c10::ScalarType;
  static const std::map<int64_t, c10::ScalarType> dtypes = {
      {1, Byte},
      {2, Char},
      {3, Short},
      {4, Int},
      {5, Long},
      {6, Half},
      {7, Float},
      {8, Double},
      {9, ComplexHalf},
      {10, ComplexFloat},
      {11, ComplexDouble},
      {12, Bool},
      {13, BFloat16},
      {28, UInt16},
      {29, Float8_e4m3fn},
      {30, Float8_e5m2},
      {31, Float8_e4m3fnuz},
      {32, Float8_e5m2fnuz},
      {33, Float8_e8m0fnu},
      {34, UInt32},
      {35, UInt64},
  };
  return dtypes;
}

}  // namespace

Tagged::Tagged(const Value& value) : Tagged(only_entry(value)) {}

c10::ScalarType dtype_of(const Value& number) {
  const auto found = numbered_dtypes().find(number.as<int64_t>("a dtype"));
  if (found == numbered_dtypes().end()) refuse("it has the unknown dtype ", number.as<int64_t>());
  return found->second;
}

int64_t number_of(c10::ScalarType dtype) {
  for (const auto& [number, known] : numbered_dtypes()) {
    if (known == dtype) return number;
  }
  refuse("a .pt2 file cannot hold the dtype ", dtype);
}

Dict own_metadata(const Dict& metadata) {
  const Value* custom = metadata.find("custom");
  // What others keep there need not even be JSON, as NaN is not.
  if (custom == nullptr ||
      custom->as<std::string>("metadata").find(concat('"', kOwnKey, "\":")) == std::string::npos) {
    return {};
  }
  const Value parsed = parse_json(custom->as<std::string>());
  const Value* own = parsed.as<Dict>("metadata").find(kOwnKey);
  return own == nullptr ? Dict() : own->as<Dict>(kOwnKey);
}

}  // namespace firesteel::detail::pt2

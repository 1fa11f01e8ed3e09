#include "firesteel/formats/pt2/pt2_json.h"

#include <map>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::pt2 {
namespace {

const Dict::Entry& only_entry(const Value& value) {
  const Dict& object = value.as<Dict>("a union");
  if (object.size() != 1) refuse("expected a union in its JSON to have 1 key, got ", object.size());
  return *object.begin();
}

}  // namespace

Tagged::Tagged(const Value& value) : Tagged(only_entry(value)) {}

c10::ScalarType dtype_of(const Value& number) {
  using enum c10::ScalarType;
  static const std::map<int64_t, c10::ScalarType> dtypes = {{1, Byte},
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
                                                            {35, UInt64}};
  const auto found = dtypes.find(number.as<int64_t>("a dtype"));
  if (found == dtypes.end()) refuse("it has the unknown dtype ", number.as<int64_t>());
  return found->second;
}

}  // namespace firesteel::detail::pt2

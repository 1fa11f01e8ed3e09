#pragma once

#include <array>
#include <map>

#include "firesteel/formats/pt2/pt2_arguments.h"

namespace firesteel::detail::pt2 {

/// The keys under which a body lists the values of each kind.
inline constexpr auto kValueTables =
    std::to_array<std::pair<std::string_view, graph::SlotType::Kind>>({
        {"tensor_values", graph::SlotType::Kind::tensor},
        {"sym_int_values", graph::SlotType::Kind::integer},
        {"sym_float_values", graph::SlotType::Kind::real},
        {"sym_bool_values", graph::SlotType::Kind::boolean},
    });

/// Reads what the slots hold, and adds one symbol for each distinct expression of a size.
class TypeReader {
 public:
  explicit TypeReader(std::vector<graph::SizeSymbol>& symbols) : symbols_(symbols) {}

  /// One for each of `names`, from the JSON of their body.
  std::vector<graph::SlotType> read(const Dict& body, const SlotNames& names);

 private:
  graph::SlotType tensor_type(const Dict& meta);
  graph::SlotSize size_in(const Value& json);

  std::vector<graph::SizeSymbol>& symbols_;
  std::map<std::string, size_t> by_expression_;
};

}  // namespace firesteel::detail::pt2

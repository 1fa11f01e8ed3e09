#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/xla/stablehlo/op_form.h"
#include "firesteel/xla/stablehlo/types.h"

namespace firesteel::detail::xla::stablehlo {

/// Writes a module of one function as StableHLO text, in MLIR's generic syntax, which does not
/// change between versions.
class Writer {
 public:
  /// A value of the function being written.
  enum class Id : uint32_t {};
  using Ids = std::vector<Id>;

  /// A finished region, to be given to `operation`.
  struct Block {
    std::string text;
  };

  /// Adds a parameter. With `donated_to`, that result may reuse its memory.
  Id parameter(TensorType type, std::optional<size_t> donated_to = std::nullopt);

  /// Constants with one value throughout: for bool and the integers, and for all other types.
  Id integer_constant(TensorType type, int64_t value);
  Id real_constant(TensorType type, double value);

  /// A constant from its row-major bytes. Not for i1, whose packing differs between versions.
  Id dense_constant(TensorType type, std::string_view bytes);

  /// `attributes` is as for `OpForm::format_attributes`.
  Ids operation(const OpForm& form, std::span<const int64_t> attributes, const Ids& operands,
                std::vector<TensorType> results, const std::vector<Block>& regions = {});

  /// Operations written between these two go into a region. Returns the region's arguments.
  Ids begin_block(std::vector<TensorType> arguments);
  Block end_block(const Ids& results);

  const TensorType& type(Id value) const { return types_[static_cast<size_t>(value)]; }

  /// The whole module, whose function returns `results`.
  std::string finish(const Ids& results) const;

 private:
  Id define(TensorType type);
  Id constant(TensorType type, std::string_view literal);
  std::string type_list(const Ids& values) const;
  void line(std::string_view text);

  std::vector<TensorType> types_;
  std::string parameters_;
  std::vector<std::string> open_blocks_{std::string()};
};

}  // namespace firesteel::detail::xla::stablehlo

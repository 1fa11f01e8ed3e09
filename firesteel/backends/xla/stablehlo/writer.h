#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/backends/xla/stablehlo/op_form.h"
#include "firesteel/backends/xla/stablehlo/types.h"

namespace firesteel::detail::xla::stablehlo {

/// Writes a function, or a module around it, as StableHLO text, in MLIR's generic syntax, which
/// does not change between versions.
class Writer {
 public:
  /// A value of the function being written.
  enum class Id : uint32_t {};
  using Ids = std::vector<Id>;

  /// A finished region, to be given to `operation`.
  struct WrittenBlock {
    std::string text;
  };

  /// With several partitions, each parameter and result is either whole on each, or in equal parts.
  explicit Writer(int partitions = 1) : partitions_(partitions) {}

  /// Adds a parameter. With `donated_to`, that result may reuse its memory.
  Id parameter(RankedType type, std::optional<size_t> donated_to = std::nullopt,
               bool in_parts = false);

  /// Constants with one value throughout: for bool and the integers, and for all other types.
  Id integer_constant(RankedType type, int64_t value);
  Id real_constant(RankedType type, double value);

  /// A constant from its row-major bytes. Not for i1, whose packing differs between versions.
  Id dense_constant(RankedType type, std::string_view bytes);

  /// `attributes` is as for `OpForm::format_attributes`.
  Ids operation(const OpForm& form, std::span<const int64_t> attributes, const Ids& operands,
                std::vector<RankedType> results, const std::vector<WrittenBlock>& regions = {});

  /// The value, with its rows dealt out to the partitions.
  Id split_rows(Id value);

  /// `definition` is from `finish_function`.
  Ids call(const std::string& callee, const std::string& definition, const Ids& arguments,
           std::vector<RankedType> results);

  /// Operations written between these two go into a region. Returns the region's arguments.
  Ids begin_block(std::vector<RankedType> arguments);
  WrittenBlock end_block(const Ids& results);

  const RankedType& type(Id value) const { return types_[static_cast<size_t>(value)]; }

  /// The function's definition, after its name.
  std::string finish_function(const Ids& results, const std::vector<bool>& in_parts = {}) const;
  /// The whole module, with this function as its main one.
  std::string finish(const Ids& results, const std::vector<bool>& in_parts = {}) const;

 private:
  Id define(RankedType type);
  Id constant(RankedType type, std::string_view literal);
  std::string type_list(const Ids& values) const;
  void line(std::string_view text);
  Ids define_all(std::vector<RankedType> types);
  std::string declare(Id value, std::optional<size_t> donated_to, bool in_parts) const;

  int partitions_;
  std::map<std::string, std::string> callees_;
  std::vector<RankedType> types_;
  std::string parameters_;
  std::vector<std::string> open_blocks_{std::string()};
};

}  // namespace firesteel::detail::xla::stablehlo

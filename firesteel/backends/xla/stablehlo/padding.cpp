#include "firesteel/backends/xla/stablehlo/padding.h"

#include <limits>

namespace firesteel::detail::xla::stablehlo {
namespace {

using Sizes = std::vector<int64_t>;

Sizes as_words(std::initializer_list<Sizes> lists) {
  Sizes words;
  for (const Sizes& list : lists) {
    words.push_back(std::ssize(list));
    words.insert(words.end(), list.begin(), list.end());
  }
  return words;
}

}  // namespace

Writer::Id crop(Writer& writer, Writer::Id value, std::span<const int64_t> shape) {
  const RankedType type{writer.type(value).element, {shape.begin(), shape.end()}};
  if (type.shape == writer.type(value).shape) return value;
  return writer.operation(
      {"stablehlo.slice", "start_indices = $array, limit_indices = $array, strides = $array"},
      as_words({Sizes(shape.size(), 0), type.shape, Sizes(shape.size(), 1)}), {value}, {type})[0];
}

Writer::Id extend(Writer& writer, Writer::Id value, std::span<const int64_t> shape,
                  Writer::Id filler) {
  const RankedType type{writer.type(value).element, {shape.begin(), shape.end()}};
  const Sizes none(shape.size(), 0);
  Sizes added = type.shape;
  for (size_t dim = 0; dim < added.size(); ++dim) added[dim] -= writer.type(value).shape[dim];
  return writer.operation(
      {"stablehlo.pad",
       "edge_padding_low = $array, edge_padding_high = $array, interior_padding = $array"},
      as_words({none, added, none}), {value, filler}, {type})[0];
}

Writer::Id fill_from(Writer& writer, Writer::Id value, int64_t dim, int64_t start,
                     Writer::Id filler) {
  const RankedType type = writer.type(value);
  const bool is_long = type.shape[dim] > std::numeric_limits<int32_t>::max();
  const RankedType index{is_long ? ElementType::i64 : ElementType::i32, type.shape};
  const Writer::Id place = writer.operation({"stablehlo.iota", "iota_dimension = $int : i64"},
                                            as_words({{dim}}), {}, {index})[0];
  const Writer::Id is_kept = writer.operation(
      {"stablehlo.compare", "comparison_direction = #stablehlo<comparison_direction LT>"}, {},
      {place, writer.integer_constant(index, start)}, {{ElementType::i1, type.shape}})[0];
  const Writer::Id filled =
      writer.operation({"stablehlo.broadcast_in_dim", "broadcast_dimensions = $array"},
                       as_words({Sizes()}), {filler}, {type})[0];
  return writer.operation("stablehlo.select", {}, {is_kept, value, filled}, {type})[0];
}

}  // namespace firesteel::detail::xla::stablehlo

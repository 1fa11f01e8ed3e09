#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {

Wire runnable(const Wire& x) { return cast(x, math::native(x.dtype())); }

Wire runnable_without_double(const Wire& x) {
  return x.dtype() == c10::kDouble ? cast(x, c10::kFloat) : runnable(x);
}

Ints dims_from(const Wire& x, int64_t first) { return dim_range(first, x.rank()); }

Wire on_batch(const Wire& x, int64_t rank, const std::function<Wire(const Wire&)>& layer) {
  if (x.rank() == rank) return layer(x);
  return squeeze(layer(unsqueeze(x, {0})), {0});
}

int64_t spatial_rank(const OpCall& call) {
  return call.name().at(call.name().find_first_of("123")) - '0';
}

Wire item_of(const OpCall& call, std::string_view name, int64_t index) {
  const Wires items = call.tensors(name);
  return items.at(items.size() == 1 ? 0 : index);
}

Ints at_both_ends(Ints padding) {
  const Ints ends = padding;
  padding.insert(padding.end(), ends.begin(), ends.end());
  return padding;
}

Wire pad_dim(const Wire& x, int64_t dim, const WireOrNumber& before, const WireOrNumber& after,
             const WireOrNumber& value) {
  return op("Pad", {x, int_list({before, after}), value, integers({x.axis(dim)})});
}

}  // namespace firesteel::detail::onnx

#include "firesteel/backends/xla/lazy/lazy.h"

#include <c10/util/accumulate.h>

#include <algorithm>

#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/lazy/hash.h"
#include "firesteel/backends/xla/lazy/node_pool.h"

namespace firesteel::detail::xla {
namespace {

uint64_t mix_type(uint64_t hash, const LazyType& type) {
  hash = mix(hash, (type.shape.size() << 8U) | static_cast<uint8_t>(type.dtype));
  for (const int64_t size : type.shape) {
    hash = mix(hash, size);
  }
  return hash;
}

uint64_t own_hash_of(const LazyNode& node) {
  uint64_t hash = mix_type(node.form.hash() + static_cast<uint8_t>(node.kind), node.type);
  if (node.kind == LazyNode::LazyKind::scalar) {
    return hash;
  }
  for (const int64_t word : node.words) {
    hash = mix(hash, word);
  }
  if (node.split > 1) hash = mix(hash, node.split);
  if (node.kind == LazyNode::LazyKind::call) {
    hash = mix(hash, node.payload_as<CallPayload>().function->hash);
  } else if (node.kind == LazyNode::LazyKind::table) {
    Fingerprint contents;
    contents.add(node.payload_as<TablePayload>().bytes);
    hash = mix(hash, contents.low);
  } else if (node.kind == LazyNode::LazyKind::compound) {
    for (const LazyType& result : node.payload_as<Compound>().results) {
      hash = mix_type(hash, result);
    }
    for (const LazyRegion& region : node.payload_as<Compound>().regions) {
      hash = mix(hash, region.hash);
    }
  }
  return hash;
}

void attach(LazyNode& node, LazyList operands, Attributes attributes) {
  node.operands.append(operands.begin(), operands.end());
  for (const Attribute& attribute : attributes) {
    const IntArrayRef values = attribute.values();
    node.words.push_back(static_cast<int64_t>(values.size()));
    node.words.append(values.begin(), values.end());
  }
}

// An empty result needs no operation, and many of XLA's refuse one.
bool has_no_elements(IntArrayRef shape) {
  bool empty = false;
  for (const int64_t size : shape) {
    require(size >= 0, "sizes that are not negative");
    empty = empty || size == 0;
  }
  return empty;
}

Lazy emit_simple(LazyNode::LazyKind kind, const OpForm& form, LazyList operands, ScalarType dtype,
                 IntArrayRef shape, Attributes attributes) {
  if (has_no_elements(shape)) {
    return zeros(shape, dtype);
  }
  auto node = new_node(kind, form, dtype, shape);
  attach(*node, operands, attributes);
  return Lazy(std::move(node));
}

Lazies results_of(const Lazy& operation, const std::vector<LazyType>& types,
                  c10::ArrayRef<int32_t> splits = {}) {
  Lazies values;
  values.reserve(types.size());
  for (const LazyType& type : types) {
    if (has_no_elements(type.shape)) {
      values.push_back(zeros(type.shape, type.dtype));
      continue;
    }
    auto result = new_node(LazyNode::LazyKind::result, OpForm("result"), type.dtype, type.shape);
    result->operands.push_back(operation);
    result->words.push_back(static_cast<int64_t>(values.size()));
    if (!splits.empty()) result->split = splits[values.size()];
    values.emplace_back(std::move(result));
  }
  return values;
}

}  // namespace

Lazy::Lazy(std::unique_ptr<LazyNode> node) : node_(node.release()) {
  XlaThread& state = xla_thread();
  ++state.new_nodes;
  node_->source = state.source;
  node_->own_hash = own_hash_of(*node_);
  node_->uses_inputs =
      node_->kind == LazyNode::LazyKind::buffer || node_->kind == LazyNode::LazyKind::scalar;
  for (const Lazy& operand : node_->operands) {
    const LazyNode& below = *operand.node_;
    node_->uses_inputs = node_->uses_inputs || below.uses_inputs;
    node_->region_level = std::max(node_->region_level, below.region_level);
    node_->depth = std::max(node_->depth, below.depth + 1);
  }
}

// A loop, since a chain of operands can be deeper than the stack.
void Lazy::destroy(LazyNode* node) noexcept {
  c10::SmallVector<LazyNode*, 32> dead{node};
  while (!dead.empty()) {
    LazyNode* const doomed = dead.pop_back_val();
    doomed->payload.reset();
    for (Lazy& operand : doomed->operands) {
      LazyNode* const below = std::exchange(operand.node_, nullptr);
      if (below->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
        dead.push_back(below);
      }
    }
    recycle(doomed);
  }
}

int64_t Lazy::numel() const { return c10::multiply_integers(shape()); }

int64_t Lazy::size(int64_t dim) const {
  require(dim >= -rank() && dim < rank(), "a dimension that the tensor has");
  return shape()[dim < 0 ? dim + rank() : dim];
}

int64_t wrap_dim(int64_t dim, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  require(dim >= -rank && dim < rank, "a dimension that the tensor has");
  return dim < 0 ? dim + rank : dim;
}

Shape broadcast_shapes(IntArrayRef a, IntArrayRef b) {
  if (a.size() < b.size()) {
    std::swap(a, b);
  }
  Shape shape(a);
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    require(size == b[i] || size == 1 || b[i] == 1, "shapes that broadcast");
    size = size == 1 ? b[i] : size;
  }
  return shape;
}

Lazy emit(const OpForm& form, LazyList operands, ScalarType dtype, IntArrayRef shape,
          Attributes attributes) {
  return emit_simple(LazyNode::LazyKind::operation, form, operands, dtype, shape, attributes);
}

Lazy emit_elementwise(const OpForm& form, LazyList operands, ScalarType dtype,
                      Attributes attributes) {
  IntArrayRef shape = operands.front().shape();
  Shape widened;
  for (const Lazy& operand : operands.slice(1)) {
    if (shape.empty()) {
      shape = operand.shape();
    } else if (operand.rank() != 0 && operand.shape() != shape) {
      widened = broadcast_shapes(shape, operand.shape());
      shape = widened;
    }
  }
  return emit_simple(LazyNode::LazyKind::elementwise, form, operands, dtype, shape, attributes);
}

Lazies emit(const OpForm& form, LazyList operands, std::vector<LazyType> results,
            std::vector<LazyRegion> regions, Attributes attributes) {
  auto node = new_node(LazyNode::LazyKind::compound, form, c10::kBool, IntArrayRef());
  attach(*node, operands, attributes);
  for (const LazyRegion& region : regions) {
    node->operands.append(region.captures.begin(), region.captures.end());
  }
  auto compound = std::make_unique<Compound>();
  compound->operand_count = operands.size();
  compound->results = std::move(results);
  compound->regions = std::move(regions);
  node->payload = std::move(compound);
  const Lazy operation(std::move(node));
  return results_of(operation, operation.node()->payload_as<Compound>().results);
}

Lazies call(std::shared_ptr<const LazyFunction> function, LazyList arguments) {
  auto node = new_node(LazyNode::LazyKind::call, OpForm("call"), c10::kBool, IntArrayRef());
  attach(*node, arguments, {});
  node->split = function->replicas;
  const LazyFunction& called = *function;
  auto payload = std::make_unique<CallPayload>();
  payload->function = std::move(function);
  node->payload = std::move(payload);
  return results_of(Lazy(std::move(node)), called.results, called.result_splits);
}

}  // namespace firesteel::detail::xla

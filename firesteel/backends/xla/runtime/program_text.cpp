#include "firesteel/backends/xla/runtime/program_text.h"

#include <bit>
#include <ranges>
#include <unordered_map>

#include "firesteel/backends/xla/lazy/row_padding.h"
#include "firesteel/backends/xla/lazy/shape.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/backends/xla/stablehlo/padding.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla {
namespace {

using stablehlo::Writer;

class ProgramWriter {
 public:
  explicit ProgramWriter(int replicas) : writer_(replicas) {}

  std::string write_module(const Linearization& trace) {
    paddings_ = plan_row_padding(trace.nodes);
    const auto held_type = [&](LazyType type, bool in_parts) {
      if (in_parts) type.shape[0] = even_rows(type.shape[0], trace.replicas);
      return type;
    };
    for (size_t i = 0; i < trace.buffers.size(); ++i) {
      const int64_t output = trace.donated_to[i];
      const bool in_parts = is_in_parts(*trace.buffers[i], trace.replicas);
      scopes_.back()[trace.buffers[i]] = {
          parameter(held_type(trace.buffers[i]->type, in_parts),
                    output < 0 ? std::nullopt : std::optional<size_t>(output), in_parts)};
    }
    for (size_t pack = 0; pack < kPackDtypes.size(); ++pack) {
      unpack(trace.scalars.at(pack), kPackDtypes.at(pack));
    }
    std::vector<LazyType> types;
    types.reserve(trace.outputs.size());
    for (size_t i = 0; i < trace.outputs.size(); ++i)
      types.push_back(held_type(trace.outputs[i]->type, trace.output_in_parts[i]));
    Writer::Ids results = write_nodes(trace, types);
    for (size_t i = 0; i < results.size(); ++i) results[i] = store(results[i], types[i]);
    return writer_.finish(results, trace.output_in_parts);
  }

  std::string write_function(const Linearization& trace, LazyList arguments,
                             const std::vector<LazyType>& results) {
    paddings_ = plan_row_padding(trace.nodes, arguments);
    for (const Lazy& argument : arguments) {
      scopes_.back()[argument.node()] = {writer_.parameter(to_tensor_type(argument.type()))};
    }
    for (const auto& pack : trace.scalars) {
      for (const LazyNode* scalar : pack)
        scopes_.back()[scalar] = {write_number(*scalar, scalar->type)};
    }
    return writer_.finish_function(write_nodes(trace, results));
  }

 private:
  using Scope = std::unordered_map<const LazyNode*, Writer::Ids>;

  static std::vector<stablehlo::RankedType> tensor_types(const std::vector<LazyType>& types) {
    std::vector<stablehlo::RankedType> converted;
    converted.reserve(types.size());
    for (const LazyType& type : types) converted.push_back(to_tensor_type(type));
    return converted;
  }

  Writer::Ids write_nodes(const Linearization& trace, const std::vector<LazyType>& types) {
    for (const LazyNode* node : trace.nodes) write_node(*node);
    Writer::Ids results;
    for (size_t i = 0; i < types.size(); ++i) results.push_back(id_as(*trace.outputs[i], types[i]));
    return results;
  }

  Writer::Id write_number(const LazyNode& node, const LazyType& type) {
    return holds_integer(type.dtype)
               ? writer_.integer_constant(to_tensor_type(type), node.words[0])
               : writer_.real_constant(to_tensor_type(type), std::bit_cast<double>(node.words[0]));
  }

  Writer::Id apply(const OpForm& form, Writer::Id operand, const LazyType& type,
                   const std::vector<int64_t>& words = {}) {
    return writer_.operation(form, words, {operand}, {to_tensor_type(type)})[0];
  }

  Writer::Id parameter(const LazyType& type, std::optional<size_t> donated_to = std::nullopt,
                       bool in_parts = false) {
    const LazyType stored = stored_type(type);
    const Writer::Id id = writer_.parameter(to_tensor_type(stored), donated_to, in_parts);
    return stored == type ? id : apply("stablehlo.bitcast_convert", id, type);
  }

  Writer::Id store(Writer::Id id, const LazyType& type) {
    const LazyType stored = stored_type(type);
    return stored == type ? id : apply("stablehlo.bitcast_convert", id, stored);
  }

  void unpack(const StepList<const LazyNode*>& scalars, ScalarType packed) {
    if (scalars.empty()) return;
    const Writer::Id pack = parameter({packed, {std::ssize(scalars)}});
    for (int64_t i = 0; i < std::ssize(scalars); ++i) {
      const LazyType& type = scalars[i]->type;
      Writer::Id id = apply(
          {"stablehlo.slice", "start_indices = $array, limit_indices = $array, strides = $array"},
          pack, {packed, {1}}, {1, i, 1, i + 1, 1, 1});
      id = apply("stablehlo.reshape", id, {packed, {}});
      const bool is_float_bits = packed == c10::kInt && !holds_integer(type.dtype);
      if (is_float_bits) id = apply("stablehlo.bitcast_convert", id, {c10::kFloat, {}});
      if (type.dtype != (is_float_bits ? c10::kFloat : packed)) {
        id = apply("stablehlo.convert", id, type);
      }
      scopes_.back()[scalars[i]] = {id};
    }
  }

  const Writer::Ids& ids_of(const LazyNode& node) const {
    for (const Scope& scope : std::views::reverse(scopes_)) {
      if (const auto found = scope.find(&node); found != scope.end()) return found->second;
    }
    fail("xla", "a value of ", node.source, " is used outside the region that defines it");
  }

  Writer::Id write_filler(ScalarType dtype, int value) {
    const stablehlo::RankedType type = to_tensor_type({dtype, {}});
    return holds_integer(dtype) ? writer_.integer_constant(type, value)
                                : writer_.real_constant(type, value);
  }

  // `type` is the node's, with or without padding. A constant is written where it is used.
  Writer::Id id_as(const LazyNode& node, const LazyType& type) {
    if (node.kind == LazyNode::LazyKind::constant) return write_number(node, type);
    const Writer::Id written = ids_of(node)[0];
    if (std::ranges::equal(writer_.type(written).shape, type.shape)) return written;
    const Writer::Id id = crop(writer_, written, node.type.shape);
    return type == node.type ? id : extend(writer_, id, type.shape, write_filler(type.dtype, 0));
  }

  Writer::Id broadcast_id(const LazyNode& node, const LazyType& own, const Shape& shape) {
    const LazyType type{own.dtype, shape};
    if (node.kind == LazyNode::LazyKind::constant) return write_number(node, type);
    const Writer::Id id = id_as(node, own);
    if (type == own) return id;
    const int64_t rank = std::ssize(node.type.shape);
    std::vector<int64_t> words{rank};
    for (const int64_t dim : dim_range(std::ssize(type.shape) - rank, std::ssize(type.shape))) {
      words.push_back(dim);
    }
    return apply({"stablehlo.broadcast_in_dim", "broadcast_dimensions = $array"}, id, type, words);
  }

  Writer::WrittenBlock write_region(const LazyRegion& region) {
    std::vector<stablehlo::RankedType> types;
    for (const Lazy& argument : region.arguments) types.push_back(to_tensor_type(argument.type()));
    const Writer::Ids arguments = writer_.begin_block(std::move(types));
    scopes_.emplace_back();
    for (size_t i = 0; i < arguments.size(); ++i) {
      scopes_.back()[region.arguments[i].node()] = {arguments[i]};
    }
    for (const LazyNode* node : region.body) write_node(*node);
    Writer::Ids results;
    for (const Lazy& result : region.results)
      results.push_back(id_as(*result.node(), result.type()));
    scopes_.pop_back();
    return writer_.end_block(results);
  }

  // What adds nothing to the operation's result, as an element of that operand.
  Writer::Id write_neutral(const LazyNode& node, size_t operand) {
    if (is_named(node, "stablehlo.reduce")) {
      const Lazy& initial = node.operands[own_operand_count(node) / 2 + operand];
      return id_as(*initial.node(), initial.type());
    }
    const bool is_index = operand == 1 && is_named(node, "stablehlo.scatter");
    return write_filler(node.operands[operand].dtype(), is_index ? -1 : 0);
  }

  Writer::Id write_operand(const LazyNode& node, size_t i, const RowPadding& padding) {
    const LazyNode& operand = *node.operands[i].node();
    if (is_barrier(node) && operand.kind != LazyNode::LazyKind::constant) return ids_of(operand)[0];
    const int64_t dim = padding.axis.of_operand(i);
    const LazyType type = padding.grow(operand.type, dim);
    if (node.kind == LazyNode::LazyKind::elementwise)
      return broadcast_id(operand, type, padding.grow(node.type, padding.axis.result).shape);
    const Writer::Id id = id_as(operand, type);
    if (dim == kNoDim || padding.axis.result != kNoDim ||
        (i < padding.is_cleared.size() && padding.is_cleared.at(i)))
      return id;
    return fill_from(writer_, id, dim, operand.type.shape[dim], write_neutral(node, i));
  }

  Writer::Ids write_operation(const LazyNode& node, const RowPadding& padding) {
    Writer::Ids operands;
    for (size_t i = 0; i < own_operand_count(node); ++i)
      operands.push_back(write_operand(node, i, padding));
    if (node.kind == LazyNode::LazyKind::call) {
      const LazyFunction& callee = *node.payload_as<CallPayload>().function;
      return writer_.call(callee.name, callee.text, operands, tensor_types(callee.results));
    }
    if (node.split > 1) return {writer_.split_rows(operands[0])};
    if (node.kind != LazyNode::LazyKind::compound) {
      const LazyType type = padding.grow(node.type, padding.axis.result);
      auto words = node.words;
      if (padding.axis.size_word != kNoDim)
        words[padding.axis.size_word] = type.shape[padding.axis.result];
      return writer_.operation(node.form, words, operands, {to_tensor_type(type)});
    }
    const auto& compound = node.payload_as<Compound>();
    std::vector<stablehlo::RankedType> results;
    results.reserve(compound.results.size());
    for (const LazyType& type : compound.results) {
      results.push_back(is_barrier(node) ? writer_.type(operands[results.size()])
                                         : to_tensor_type(padding.grow(type, padding.axis.result)));
    }
    std::vector<Writer::WrittenBlock> blocks;
    blocks.reserve(compound.regions.size());
    for (const LazyRegion& region : compound.regions) blocks.push_back(write_region(region));
    return writer_.operation(node.form, node.words, operands, std::move(results), blocks);
  }

  void write_node(const LazyNode& node) {
    Writer::Ids ids;
    switch (node.kind) {
      case LazyNode::LazyKind::buffer:
      case LazyNode::LazyKind::scalar:
      case LazyNode::LazyKind::constant:
      case LazyNode::LazyKind::argument:
        return;
      case LazyNode::LazyKind::table:
        ids = {writer_.dense_constant(to_tensor_type(node.type),
                                      node.payload_as<TablePayload>().bytes)};
        break;
      case LazyNode::LazyKind::result:
        ids = {ids_of(*node.operands[0].node()).at(node.words[0])};
        break;
      default: {
        const auto found = scopes_.size() == 1 ? paddings_.find(&node) : paddings_.end();
        const RowPadding padding = found == paddings_.end() ? RowPadding() : found->second;
        ids = write_operation(node, padding);
        if (!padding.clears_result) break;
        const int64_t dim = padding.axis.result;
        ids[0] =
            fill_from(writer_, ids[0], dim, node.type.shape[dim], write_filler(node.type.dtype, 0));
      }
    }
    scopes_.back()[&node] = std::move(ids);
  }

  Writer writer_;
  RowPaddings paddings_;  // Not for the nodes of regions.
  std::vector<Scope> scopes_{1};
};

void dump(const std::string& text, const Linearization& trace) {
  const auto folder = optional_variable("FIRESTEEL_XLA_DUMP");
  if (!folder) return;
  std::error_code ignored;
  std::filesystem::create_directories(*folder, ignored);
  const auto path = std::filesystem::path(*folder) / (trace.fingerprint.hex() + ".mlir");
  try {
    write_file_atomically(path, text);
  } catch (const Error& error) {
    warn("xla: ", error.what());
  }
}

}  // namespace

std::string program_text(const Linearization& trace) {
  std::string text = ProgramWriter(trace.replicas).write_module(trace);
  dump(text, trace);
  return text;
}

std::shared_ptr<const LazyFunction> make_function(LazyList arguments, LazyList results) {
  const Linearization trace(results, arguments);
  if (!trace.buffers.empty()) return nullptr;
  auto function = std::make_shared<LazyFunction>();
  for (const Lazy& result : results) {
    function->results.push_back(result.type());
    function->result_splits.push_back(result.node()->split);
  }
  function->text = ProgramWriter(1).write_function(trace, arguments, function->results);
  Fingerprint contents;
  contents.add(function->text);
  function->name = "f" + contents.hex();
  function->hash = contents.low;
  function->replicas = trace.replicas;
  return function;
}

}  // namespace firesteel::detail::xla

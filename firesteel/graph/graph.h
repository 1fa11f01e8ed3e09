#pragma once

// A function as a list of ATen calls with fixed sizes, below autograd.
//
// A *block* is a piece of memory, as a tensor's storage is. A *value* is what a block holds between
// two writes, so each value is defined once (SSA form): by an input, by a call that returns a new
// tensor, or by a call that writes in place. An *operand* is a value and the view through which a
// call sees it. So there are no view operators, and tensors that shared memory still do.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/DimVector.h>

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel::detail::graph {

using BlockId = uint32_t;  ///< An index of `Graph::blocks`.
using ValueId = uint32_t;  ///< An index of `Graph::block_of`.
inline constexpr ValueId kNoValue = std::numeric_limits<ValueId>::max();

struct MemoryBlock {
  size_t bytes;
  c10::Device device;
};

/// How a tensor sees its block. The strides and the offset count elements.
struct FIRESTEEL_API TensorType {
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  c10::DimVector sizes;
  c10::DimVector strides;
  int64_t offset = 0;
  bool is_conj = false;
  bool is_neg = false;
  /// Some kernels keep more for the backward pass if this is set.
  bool requires_grad = false;

  static TensorType of(const at::Tensor& tensor);
  /// Whether `tensor` has this dtype, and these sizes, strides and offset.
  bool is_layout_of(const c10::TensorImpl& tensor) const;
  /// A tensor of this type over `storage`.
  at::Tensor over(c10::Storage storage) const;

  bool operator==(const TensorType&) const = default;
};

struct Operand {
  ValueId value = kNoValue;  ///< `kNoValue` stands for an undefined tensor.
  TensorType type;

  bool defined() const { return value != kNoValue; }
};

/// One argument of a call: a tensor, a list of tensors, a number input, or a constant.
struct Argument {
  /// The argument, if it is a constant. A C++ number that LibTorch wrapped in a tensor is one. For
  /// a list of tensors, this is the list with an undefined tensor in the place of each operand.
  c10::IValue constant;
  /// One for a tensor, and one for each item of a list of tensors.
  c10::SmallVector<Operand, 1> operands;
  /// An index of `Graph::numbers`, if the caller gives this argument anew in each run.
  std::optional<size_t> number;
};

/// A call changes a block in place: it held `before`, and now holds `after.value`.
struct InPlaceWrite {
  ValueId before;
  Operand after;  ///< With the view that was written.
};

enum class Stage : uint8_t { forward, backward, update };

/// The settings of the thread that made a call. Some kernels look at them.
struct CallSettings {
  c10::DispatchKeySet included;
  c10::DispatchKeySet excluded;
  bool grad_mode = false;
  c10::ScalarType autocast_type = c10::ScalarType::Undefined;

  bool operator==(const CallSettings&) const = default;
};

struct FIRESTEEL_API Node {
  c10::OperatorHandle op;
  std::vector<Argument> arguments;  ///< In the order of the operator's schema.
  std::vector<Operand> results;     ///< Each tensor that it returns, with lists laid flat.
  std::vector<size_t> fresh;        ///< The indices of the results that begin a block.
  std::vector<InPlaceWrite> writes;
  CallSettings settings;
  Stage stage = Stage::forward;
  /// Counts the calls that take numbers from the default generator. A call has the count of an
  /// earlier one if it takes the same numbers again, as under activation checkpointing.
  std::optional<size_t> draw;

  /// As "add.Tensor" for an operator of ATen, and with its namespace for any other.
  std::string name() const;
  /// The argument of that name in the schema, or null.
  const Argument* find(std::string_view argument) const;
  /// Whether it only allocates, as `empty` does.
  bool only_allocates() const;

  /// Calls `visit` on each defined operand among the arguments.
  template <class Self, class Visit>
  static void for_each_operand(Self& node, const Visit& visit) {
    for (auto& argument : node.arguments) {
      for (auto& operand : argument.operands) {
        if (operand.defined()) visit(operand);
      }
    }
  }
};

enum class InputRole : uint8_t {
  user,       ///< Given with each run, as a batch is. All others are in the graph's Bindings.
  parameter,  ///< It requires a gradient.
  buffer,
  state,     ///< Only the optimizer's update uses it.
  constant,  ///< A number that LibTorch put in a tensor, and that nothing else holds.
};

/// A block that exists before the graph runs.
struct Input {
  InputRole role;
  std::string name;  ///< May be empty.
  Operand operand;   ///< With the view through which it was first seen.
};

/// A real number that the caller gives with each run, such as a learning rate.
struct NumberInput {
  std::string name;
  double traced;  ///< The value that it had in the trace.
};

/// What a graph does to an input.
enum class InputUse : uint8_t { none, read, changed };

struct FIRESTEEL_API Graph {
  c10::Device device = c10::kCPU;
  std::vector<MemoryBlock> blocks;
  std::vector<BlockId> block_of;  ///< For each value.
  std::vector<Input> inputs;      ///< The user's come first. Passes do not change this list.
  std::vector<NumberInput> numbers;
  std::vector<Node> nodes;       ///< In the order in which they run.
  std::vector<Operand> outputs;  ///< None lies in an input's block.

  ValueId add_value(BlockId block);
  BlockId block(const Operand& operand) const { return block_of[operand.value]; }
  /// One for each input.
  std::vector<InputUse> input_uses() const;
};

/// Whether two constants of arguments are the same. Numbers are compared by their bits.
bool is_same_constant(const c10::IValue& a, const c10::IValue& b);

}  // namespace firesteel::detail::graph

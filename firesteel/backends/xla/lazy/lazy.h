#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>
#include <c10/util/DimVector.h>
#include <c10/util/SmallVector.h>

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "firesteel/backends/xla/lazy/xla_thread.h"
#include "firesteel/backends/xla/stablehlo/op_form.h"
#include "firesteel/core/error.h"

namespace firesteel::detail::xla {

using c10::IntArrayRef;
using c10::ScalarType;
using stablehlo::OpForm;
using Shape = c10::DimVector;

/// Thrown by a lowering, or by a builder under it, to decline a call. The call then runs on the
/// CPU, which also gives PyTorch's own error if the call is wrong.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void decline(const Parts&... reason) {
  throw Unsupported(concat(reason...));
}

/// Declines unless `condition` holds. `needed` completes the sentence "the lowering needs ...".
inline void require(bool condition, const char* needed) {
  if (!condition) [[unlikely]] {
    decline("the lowering needs ", needed);
  }
}

struct LazyType {
  ScalarType dtype;
  Shape shape;

  bool operator==(const LazyType&) const = default;
};

struct LazyNode;

/// An immutable array with a static type: a buffer on the device, or an operation that will make
/// one. A shared pointer to its node, so cheap to copy and safe to share between threads.
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy& other) noexcept;
  Lazy(Lazy&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Lazy& operator=(Lazy other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Lazy();

  /// Finishes a new node, by hashing it, and takes it over.
  explicit Lazy(std::unique_ptr<LazyNode> node);

  bool defined() const { return node_ != nullptr; }
  const LazyNode* node() const { return node_; }

  const LazyType& type() const;
  ScalarType dtype() const { return type().dtype; }
  IntArrayRef shape() const { return type().shape; }
  int64_t rank() const { return static_cast<int64_t>(type().shape.size()); }
  int64_t numel() const;

  /// A negative `dim` counts from the end.
  int64_t size(int64_t dim) const;

  bool is_floating() const { return c10::isFloatingType(dtype()); }
  bool is_integer() const { return c10::isIntegralType(dtype(), /*includeBool=*/false); }
  bool is_bool() const { return dtype() == c10::kBool; }

  /// The values as `dtype`, converted as PyTorch does.
  Lazy to(ScalarType dtype) const;

 private:
  static void destroy(LazyNode* node) noexcept;

  LazyNode* node_ = nullptr;
};

using Lazies = std::vector<Lazy>;
using LazyList = c10::ArrayRef<Lazy>;

/// A function inside an operation, such as a reduction's combiner. `region()` makes one.
struct LazyRegion {
  Lazies arguments;
  Lazies results;
  std::vector<const LazyNode*> body;  ///< Operands first. `results` keeps these alive.
  Lazies captures;                    ///< What the body uses from outside.
  uint64_t hash = 0;
};

/// The value of one placeholder of an OpForm: an integer, a bool or a list.
class Attribute {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Attribute(int64_t value) : single_(value), is_single_(true) {}
  Attribute(IntArrayRef values) : values_(values) {}
  Attribute(const Shape& values) : values_(values) {}
  // NOLINTEND(google-explicit-constructor)

  IntArrayRef values() const { return is_single_ ? IntArrayRef(single_) : values_; }

 private:
  IntArrayRef values_;
  int64_t single_ = 0;
  bool is_single_ = false;
};

using Attributes = std::initializer_list<Attribute>;

/// What only some nodes carry.
struct Payload {
  virtual ~Payload() = default;
};

struct LazyNode {
  enum class LazyKind : uint8_t {
    buffer,       ///< Computed: the payload is a DeviceBuffer.
    scalar,       ///< A number that is an input of the program: `words[0]`, which is not hashed.
    constant,     ///< `words[0]` throughout.
    table,        ///< A constant whose payload is a TablePayload.
    argument,     ///< Of a region.
    elementwise,  ///< An operation whose operands are broadcast to its shape when it is written.
    operation,
    compound,  ///< An operation with regions or several results: the payload is a Compound.
    call,      ///< Of a recorded function: the payload is a CallPayload.
    result,    ///< Result `words[0]` of a compound or a call.
  };

  LazyNode(LazyKind node_kind, const OpForm& node_form, ScalarType dtype, IntArrayRef shape)
      : kind(node_kind), form(node_form), type{dtype, Shape(shape)} {}

  template <class T>
  const T& payload_as() const {
    return static_cast<const T&>(*payload);
  }

  mutable std::atomic<int32_t> references{1};
  LazyKind kind;
  uint8_t region_level = 0;  ///< Of the innermost region whose arguments it depends on.
  bool uses_inputs = false;  ///< Whether it depends on a buffer or a scalar.
  int32_t split = 1;         ///< Among how many replicas its rows are known to be dealt out.
  uint32_t depth = 0;        ///< The longest chain of operands below it.
  uint64_t own_hash = 0;     ///< Of everything but the operands.
  const char* source = "";   ///< The ATen operator that recorded it.
  OpForm form;
  LazyType type;
  c10::SmallVector<Lazy, 3> operands;
  c10::SmallVector<int64_t, 4> words;  ///< Attribute values. A real number is a double's bits.
  std::unique_ptr<Payload> payload;

  /// Scratch space of the one thread that is ending a graph.
  mutable struct TraversalMark {
    uint64_t traversal = 0;
    uint32_t position = 0;
    int32_t references = 0;
    bool escapes = false;
  } mark;
};

struct TablePayload : Payload {
  std::string bytes;
};

struct Compound : Payload {
  size_t operand_count = 0;  ///< The node's further operands are the regions' captures.
  std::vector<LazyType> results;
  std::vector<LazyRegion> regions;
};

/// A graph that was written out once, and that later graphs call.
struct LazyFunction {
  std::string name;  ///< Made from a hash of the rest.
  std::string text;  ///< The definition, after the name.
  uint64_t hash = 0;
  std::vector<LazyType> results;
  std::vector<int32_t> result_splits;
  int32_t replicas = 1;
};

struct CallPayload : Payload {
  std::shared_ptr<const LazyFunction> function;
};

/// Records any StableHLO or CHLO operation. `attributes` fills the form's placeholders in order.
Lazy emit(const OpForm& form, LazyList operands, ScalarType dtype, IntArrayRef shape,
          Attributes attributes = {});

/// The same, for an operation with regions or several results.
Lazies emit(const OpForm& form, LazyList operands, std::vector<LazyType> results,
            std::vector<LazyRegion> regions, Attributes attributes = {});

/// Records a call, and returns the function's results.
Lazies call(std::shared_ptr<const LazyFunction> function, LazyList arguments);

/// Records an elementwise operation, whose operands broadcast as in PyTorch.
Lazy emit_elementwise(const OpForm& form, LazyList operands, ScalarType dtype,
                      Attributes attributes = {});

/// The shape that `a` and `b` broadcast to.
Shape broadcast_shapes(IntArrayRef a, IntArrayRef b);

/// `dim` in [0, rank). As in PyTorch, a 0-dimensional tensor takes 0 and -1.
int64_t wrap_dim(int64_t dim, int64_t rank);

inline Lazy::Lazy(const Lazy& other) noexcept : node_(other.node_) {
  if (node_ != nullptr) {
    node_->references.fetch_add(1, std::memory_order_relaxed);
  }
}

inline Lazy::~Lazy() {
  if (node_ != nullptr && node_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    destroy(node_);
  }
}

inline const LazyType& Lazy::type() const { return node_->type; }

}  // namespace firesteel::detail::xla

#pragma once

// Parses a Python pickle into plain data. A call in it is recorded, never made.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "firesteel/core/error.h"

namespace firesteel::detail {

/// Nodes refer to each other by their positions in `Pickle::nodes`, and may form cycles. The node
/// at position 0 is None.
struct PickleNode {
  enum class Kind : uint8_t {
    none,
    boolean,
    integer,
    real,
    string,
    sequence,    ///< A list, a tuple or a set.
    dict,        ///< `items` are keys and values in turn. An OrderedDict is one too.
    global,      ///< `text` is the module and `name` the name in it.
    object,      ///< What a call would return. `text` and `name` are its function's, and `items`
                 ///< the keys and values that are set on it.
    persistent,  ///< `arguments` is the id of an object that is stored outside the pickle.
  };

  Kind kind = Kind::none;
  uint32_t arguments = 0;
  uint32_t state = 0;     ///< What `__setstate__` would get: by default, a dict of attributes.
  uint32_t appended = 0;  ///< The sequence of what is appended to an object.
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::string_view name;
  std::vector<uint32_t> items;
};

struct Pickle {
  const PickleNode& operator[](uint32_t position) const { return nodes[position]; }
  /// An item of `sequence`. Refuses one that is missing, or not of that kind.
  const PickleNode& item(const PickleNode& sequence, size_t index,
                         std::optional<PickleNode::Kind> kind = {}) const;

  std::vector<PickleNode> nodes;
  uint32_t root = 0;
  size_t size = 0;  ///< The bytes that it took.
};

class PickleCutShort : public Error {
 public:
  PickleCutShort() : Error("its pickle is cut short") {}
};

/// Parses the pickle at the start of `bytes`, which must outlive the result. Protocols 1 to 5.
Pickle parse_pickle(std::string_view bytes);

}  // namespace firesteel::detail

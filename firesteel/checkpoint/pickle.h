#pragma once

// Parses a Python pickle into plain data. A call in it is recorded, never made.

#include <cstdint>
#include <string_view>
#include <vector>

namespace firesteel::detail {

struct PickleNode {
  enum class Kind : uint8_t {
    none,
    boolean,
    integer,
    real,
    string,
    sequence,    ///< A list or a tuple.
    dict,        ///< `items` are keys and values in turn. An OrderedDict is one too.
    global,      ///< `text` is the module and `name` the name in it.
    call,        ///< `items` are the function and its arguments' tuple.
    persistent,  ///< `items` is the id of an object that is stored outside the pickle.
  };

  Kind kind = Kind::none;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::string_view name;
  std::vector<uint32_t> items;  ///< Positions in `Pickle::nodes`. They may form cycles.
};

struct Pickle {
  std::vector<PickleNode> nodes;
  uint32_t root = 0;
  size_t size = 0;  ///< The bytes that it took.
};

/// Parses the pickle at the start of `bytes`, which must outlive the result. Protocols 2 to 5.
Pickle parse_pickle(std::string_view bytes);

}  // namespace firesteel::detail

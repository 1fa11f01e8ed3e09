#pragma once

#include "firesteel/formats/jinja/datum.h"

namespace firesteel::detail::jinja {

/// A statement or an expression. The comments list its `parts`.
struct Syntax {
  enum class Kind : uint8_t {
    block,       ///< Statements.
    output,      ///< An expression.
    branches,    ///< A condition and a block, in turn.
    loop,        ///< The variables, the items, a condition, the body, and the block of `else`.
    assign,      ///< A target and an expression.
    macro,       ///< A `keyword` for each parameter, and the body.
    generation,  ///< The body.
    jump,        ///< `break` or `continue`.

    literal,
    variable,
    list,
    dict,      ///< A key and a value, in turn.
    captured,  ///< A block, whose text is the value.
    item,      ///< An object and a key, for both `a.b` and `a[b]`.
    slice,     ///< An object, and the start, the stop and the step.
    call,      ///< A function and its arguments.
    method,    ///< These three have an object and the arguments.
    filter,
    test,
    keyword,  ///< The value of a named argument.
    unary,
    binary,
    logical,
    choice,  ///< The value, the condition and the other value.
  };

  Kind kind;
  int64_t line = 0;
  std::string name;
  Datum value;
  std::vector<Syntax> parts;
  int depth = 0;
};

/// The block of a whole template.
Syntax parse_template(std::string_view source);

}  // namespace firesteel::detail::jinja

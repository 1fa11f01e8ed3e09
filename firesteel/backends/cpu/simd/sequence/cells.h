#pragma once

// One step of one sample through a recurrent cell, after its products. The gates are in LibTorch's
// order: input, forget, candidate and output for an LSTM; reset, update and candidate for a GRU.

#include "firesteel/backends/cpu/simd/loops/functions.h"
#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {

inline int64_t gate_count(CellKind kind) {
  if (kind == CellKind::lstm) return 4;
  return kind == CellKind::gru ? 3 : 1;
}

/// The rows of a `Recurrence` that belong to the step and the sample.
struct CellRows {
  int64_t width;
  float* gates;
  float* inner = nullptr;
  float* previous;
  const float* cell = nullptr;  ///< The one that an LSTM's step starts from.
};

struct CellGradients {
  const float* out;  ///< Null stands for zeros.
  float* hidden;     ///< From the later step. A GRU leaves the part that passes its gates by.
  float* cell;       ///< From the later step, and then for the earlier one.
  float* gates;
  float* hidden_gates;
};

/// `parts` is the hidden state's part of the gates.
inline void step_cell(CellKind kind, const CellRows rows, const float* parts, float* out) {
  const int64_t width = rows.width;
  // Short loops let the processor work on several vectors at once.
  const auto activate = [&](int64_t first, int64_t end, const auto& function) FIRESTEEL_INLINE {
    for_each_vector(first * width, end * width, [&](auto at) FIRESTEEL_INLINE {
      at.store(rows.gates, function(at.load(rows.gates) + at.load(parts)));
    });
  };
  const auto logistic = [](Vec x) FIRESTEEL_INLINE { return sigmoid(x); };
  const auto hyperbolic = [](Vec x) FIRESTEEL_INLINE { return tanh(x); };
  const auto gate = [&](int64_t i) { return rows.gates + i * width; };
  if (kind == CellKind::lstm) {
    activate(0, 2, logistic);
    activate(2, 3, hyperbolic);
    activate(3, 4, logistic);
    for_each_vector(width, [&](auto at) FIRESTEEL_INLINE {
      const Vec cell =
          multiply_add(at.load(gate(1)), at.load(rows.cell), at.load(gate(0)) * at.load(gate(2)));
      at.store(rows.inner, cell);
      at.store(out, at.load(gate(3)) * tanh(cell));
    });
  } else if (kind == CellKind::gru) {
    activate(0, 2, logistic);
    for_each_vector(width, [&](auto at) FIRESTEEL_INLINE {
      const Vec part = at.load(parts + 2 * width);
      const Vec candidate = tanh(at.load(gate(2)) + at.load(gate(0)) * part);
      at.store(rows.inner, part);
      at.store(gate(2), candidate);
      at.store(out, (at.load(rows.previous) - candidate) * at.load(gate(1)) + candidate);
    });
  } else {
    kind == CellKind::tanh ? activate(0, 1, hyperbolic) : activate(0, 1, relu);
    copy_floats(rows.gates, width, out);
  }
}

inline void step_cell_back(CellKind kind, const CellRows rows, const CellGradients gradients) {
  const int64_t width = rows.width;
  const auto each = [&](const auto& visit) FIRESTEEL_INLINE {
    for_each_vector(width, [&](auto at) FIRESTEEL_INLINE {
      const Vec later = at.load(gradients.hidden);
      visit(at, gradients.out != nullptr ? later + at.load(gradients.out) : later);
    });
  };
  if (kind == CellKind::lstm) {
    each([&](auto at, Vec gradient) FIRESTEEL_INLINE {
      const Vec input = at.load(rows.gates);
      const Vec forget = at.load(rows.gates + width);
      const Vec candidate = at.load(rows.gates + 2 * width);
      const Vec output = at.load(rows.gates + 3 * width);
      const Vec squashed = tanh(at.load(rows.inner));
      const Vec cell = gradient * output * (1 - squashed * squashed) + at.load(gradients.cell);
      at.store(gradients.gates, cell * candidate * input * (1 - input));
      at.store(gradients.gates + width, cell * at.load(rows.cell) * forget * (1 - forget));
      at.store(gradients.gates + 2 * width, cell * input * (1 - candidate * candidate));
      at.store(gradients.gates + 3 * width, gradient * squashed * output * (1 - output));
      at.store(gradients.cell, cell * forget);
    });
  } else if (kind == CellKind::gru) {
    each([&](auto at, Vec gradient) FIRESTEEL_INLINE {
      const Vec reset = at.load(rows.gates);
      const Vec update = at.load(rows.gates + width);
      const Vec candidate = at.load(rows.gates + 2 * width);
      const Vec of_candidate = gradient * (1 - update) * (1 - candidate * candidate);
      const Vec of_reset = of_candidate * at.load(rows.inner) * reset * (1 - reset);
      const Vec of_update = gradient * (at.load(rows.previous) - candidate) * update * (1 - update);
      at.store(gradients.gates, of_reset);
      at.store(gradients.gates + width, of_update);
      at.store(gradients.gates + 2 * width, of_candidate);
      at.store(gradients.hidden_gates, of_reset);
      at.store(gradients.hidden_gates + width, of_update);
      at.store(gradients.hidden_gates + 2 * width, of_candidate * reset);
      at.store(gradients.hidden, gradient * update);
    });
  } else {
    each([&](auto at, Vec gradient) FIRESTEEL_INLINE {
      const Vec out = at.load(rows.gates);
      at.store(gradients.gates,
               kind == CellKind::tanh ? gradient * (1 - out * out) : gated(gradient, out));
    });
  }
}

}  // namespace FIRESTEEL_SIMD

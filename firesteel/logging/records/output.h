#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <vector>

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

using OutputReader = std::function<Dict(const EngineBase& engine)>;

/// Reads what there is to show of an engine's output: its member `loss`, the entries of a Dict, or
/// a number or tensor as "output".
template <std::derived_from<EngineBase> Engine>
OutputReader output_reader() {
  return []([[maybe_unused]] const EngineBase& engine) -> Dict {
    if constexpr (requires { typename Engine::Output; }) {
      using Output = typename Engine::Output;
      [[maybe_unused]] const Output& output = static_cast<const Engine&>(engine).state().output;
      if constexpr (requires { Value(output.loss); }) {
        return {{"loss", Value(output.loss)}};
      } else if constexpr (std::same_as<Output, Dict>) {
        return output;
      } else if constexpr (std::is_arithmetic_v<Output> || std::same_as<Output, at::Tensor>) {
        return {{"output", Value(output)}};
      }
    }
    return {};
  };
}

using SampleCounter = int64_t (*)(const EngineBase& engine);

/// Counts the last batch's samples by the output's member `y`, and gives 0 if there is none.
template <std::derived_from<EngineBase> Engine>
SampleCounter sample_counter() {
  return []([[maybe_unused]] const EngineBase& engine) -> int64_t {
    if constexpr (requires(Engine& typed) { typed.state().output.y.defined(); }) {
      const auto& y = static_cast<const Engine&>(engine).state().output.y;
      if (y.defined() && y.dim() > 0) return y.size(0);
    }
    return 0;
  };
}

/// Those of the output's entries and of the metrics that are `wanted`, in that order, or all of
/// them if none is. Dicts and lists are flattened.
FIRESTEEL_API Dict select_values(const Dict& output, const Dict& metrics,
                                 const std::vector<std::string>& wanted);

}  // namespace firesteel::detail

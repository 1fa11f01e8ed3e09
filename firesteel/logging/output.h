#pragma once

#include <concepts>
#include <functional>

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

}  // namespace firesteel::detail

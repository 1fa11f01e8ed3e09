#pragma once

#include <functional>
#include <utility>

#include "firesteel/backends/xla/aten/arguments.h"

namespace firesteel::detail::xla {

struct OperatorLowering {
  const char* name;  ///< As in "add.Tensor".
  size_t arity;
  std::function<Lazies(c10::ArrayRef<c10::IValue>)> lower;
};

/// A lowering is a function from an operator's arguments, as the types of arguments.h, to a Lazy,
/// to Lazies (an undefined one is an undefined tensor), or to nothing. It declines what it cannot
/// do and what PyTorch would refuse. The in-place and `out` forms are derived from it.
class Lowerings {
 public:
  template <class F>
  void add(std::initializer_list<const char*> names, F lower) {
    add_as(names, std::move(lower), static_cast<decltype(std::function(lower))*>(nullptr));
  }
  template <class F>
  void add(const char* name, F lower) {
    add({name}, std::move(lower));
  }

  std::vector<OperatorLowering> all;

 private:
  template <class F, class Result, class... Parameters>
  void add_as(std::initializer_list<const char*> names, F lower,
              std::function<Result(Parameters...)>* /*signature*/) {
    const auto call = [lower]<size_t... I>(c10::ArrayRef<c10::IValue> boxed,
                                           std::index_sequence<I...> /*indices*/) {
      // Braces, so that the arguments are read in order under every compiler.
      std::tuple<decltype(Unpack<std::remove_cvref_t<Parameters>>::from(boxed[I]))...> unpacked{
          Unpack<std::remove_cvref_t<Parameters>>::from(boxed[I])...};
      return lower(std::get<I>(unpacked)...);
    };
    add_erased(names, sizeof...(Parameters), [call](c10::ArrayRef<c10::IValue> boxed) -> Lazies {
      if constexpr (std::is_void_v<Result>) {
        call(boxed, std::index_sequence_for<Parameters...>());
        return {};
      } else {
        return {call(boxed, std::index_sequence_for<Parameters...>())};
      }
    });
  }

  void add_erased(std::initializer_list<const char*> names, size_t arity,
                  const decltype(OperatorLowering::lower)& lower) {
    for (const char* name : names) all.push_back({name, arity, lower});
  }
};

}  // namespace firesteel::detail::xla

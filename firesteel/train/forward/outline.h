#pragma once

// A batch as a Value and back, so that a checkpoint can say what a step's batches look like.

#include <ranges>
#include <string>

#include "firesteel/core/error.h"
#include "firesteel/data/for_each_tensor.h"

namespace firesteel::detail {

template <class T>
concept PlainValue = std::is_arithmetic_v<T> || std::same_as<T, at::Tensor> ||
                     std::same_as<T, std::string> || std::same_as<T, Dict>;

/// A type that it cannot look into becomes null.
template <class T>
Value batch_outline(const T& batch) {
  if constexpr (PlainValue<T>) {
    return batch;
  } else if constexpr (TupleLike<T>) {
    return std::apply([](const auto&... parts) { return Value::List{batch_outline(parts)...}; },
                      batch);
  } else if constexpr (std::ranges::range<const T>) {
    Value::List items;
    for (const auto& item : batch) items.push_back(batch_outline(item));
    return items;
  } else {
    return {};
  }
}

/// Throws if the outline is not of this type.
template <class T>
void fill_from_outline(T& batch, const Value& outline) {
  if constexpr (PlainValue<T>) {
    batch = outline.as<T>();
  } else if constexpr (TupleLike<T>) {
    size_t next = 0;
    std::apply(
        [&](auto&... parts) {
          (fill_from_outline(parts, outline.as<Value::List>().at(next++)), ...);
        },
        batch);
  } else if constexpr (requires {
                         batch[std::string()];
                         typename T::mapped_type;
                       }) {
    for (const auto& entry : outline.as<std::vector<Value::List>>())
      fill_from_outline(batch[entry.at(0).template as<std::string>()], entry.at(1));
  } else if constexpr (requires {
                         requires std::is_class_v<typename T::value_type> &&
                                      std::default_initializable<typename T::value_type>;
                         batch.emplace_back();
                       }) {
    for (const Value& item : outline.as<Value::List>())
      fill_from_outline(batch.emplace_back(), item);
  } else {
    fail("Supervised step", "a batch of this type cannot be made up");
  }
}

}  // namespace firesteel::detail

#pragma once

// Adapts whatever `run` is given to the one interface that the compiled loop reads.

#include <concepts>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "firesteel/core/stateful.h"

namespace firesteel::detail {

class Source {
 public:
  virtual ~Source() = default;

  virtual std::optional<int64_t> size() const { return std::nullopt; }
  virtual bool is_generator() const { return false; }
  /// Known for a `torch::data` loader, which has neither a size nor a state to tell it by.
  virtual std::optional<int64_t> batch_size() const { return std::nullopt; }
  /// Whether it gives only this rank's share, whatever engine reads it.
  virtual bool asks_to_be_shared() const { return false; }
  /// Makes the pass that is begun or resumed next give only this rank's share, if the data can.
  virtual void share_next_pass() {}
  /// Begins the next pass.
  virtual void begin_pass() = 0;
  /// Goes back into the current pass after its first `position` batches. `calls` counts the
  /// fetches of all passes when a checkpoint is being resumed, and is 0 otherwise.
  virtual void resume_pass(int64_t position, int64_t calls) = 0;
  /// Stores the next batch, or returns false at the end of the pass.
  virtual bool next() = 0;
  /// Whether this source must be kept in place of `other`: both read the same single-pass object,
  /// whose position would be lost with this source's iterator.
  virtual bool must_outlast(const Source& /*other*/) const { return false; }
  /// Whether it is one of Firesteel's loaders, whose state says which pass it is in.
  virtual bool is_loader() const { return false; }
  /// Makes a loader continue the pass numbers, and so the shuffles, of the loader that saved
  /// `state`.
  virtual void follow(const Value& /*state*/) {}
  /// The data's address if it is borrowed, and otherwise null.
  virtual const void* borrowed() const = 0;
  /// The bytes of a function object, which change if it keeps a count in itself.
  virtual std::string closure() const { return {}; }
  /// The data's own state, or null if it has none.
  virtual Value save() = 0;
  virtual void load(const Value& state) = 0;
};

template <class T>
concept Iterable = requires(T& data) {
  *std::begin(data);
  std::begin(data) != std::end(data);
};

template <class T>
concept PointsToIterable = requires(T& data) { *data; } && !Iterable<T> &&
                           Iterable<std::remove_reference_t<decltype(*std::declval<T&>())>>;

template <class T, class Batch>
concept RangeOf = Iterable<T> && requires(T& data, Batch& batch) { batch = *std::begin(data); };

template <class T, class Batch>
concept GeneratorOf = !Iterable<T> && requires(T& data) {
  { data() } -> std::convertible_to<std::optional<Batch>>;
};

/// `Data` is a reference for an lvalue, which is borrowed, and a value for an rvalue.
template <class Data, class Batch>
class TypedSource : public Source {
 public:
  TypedSource(Data&& data, Batch& batch) : held_(std::forward<Data>(data)), batch_(batch) {}

  const void* borrowed() const override {
    if constexpr (std::is_reference_v<Data> && !std::is_function_v<Object>)
      return std::addressof(data());
    return nullptr;
  }

  Value save() override {
    if constexpr (Stateful<Object>) return Dict(data().state_dict());
    return {};
  }

  void load(const Value& state) override {
    if constexpr (Stateful<Object>) {
      if (!state.is_null()) data().load_state_dict(state.as<Dict>("the data's state"));
    }
  }

 protected:
  static auto& unwrap(std::remove_reference_t<Data>& held) {
    if constexpr (PointsToIterable<std::remove_reference_t<Data>>) {
      return *held;
    } else {
      return held;
    }
  }
  using Object = std::remove_reference_t<decltype(unwrap(std::declval<Data&>()))>;
  Object& data() const { return unwrap(held_.value); }

  struct Holder {
    explicit Holder(Data&& data) : value(std::forward<Data>(data)) {}
    Data value;
  };
  mutable Holder held_;
  Batch& batch_;
};

template <class Data, class Batch>
class RangeSource final : public TypedSource<Data, Batch> {
  using Base = TypedSource<Data, Batch>;
  using Base::data;
  using typename Base::Object;
  using Iterator = decltype(std::begin(std::declval<Object&>()));
  static constexpr bool kResumable = requires(Object& data) { data.resume_at(int64_t{0}); };
  static constexpr bool kShareable = requires(Object& data) { data.share_next_pass(); };
  static constexpr bool kSinglePass = !std::forward_iterator<Iterator> && !kResumable;

 public:
  RangeSource(Data&& data, Batch& batch) : Base(std::forward<Data>(data), batch) {
    address_ = std::addressof(this->data());
  }

  std::optional<int64_t> size() const override {
    if constexpr (requires(Object& data) { static_cast<int64_t>(std::size(data)); }) {
      return static_cast<int64_t>(std::size(data()));
    }
    return std::nullopt;
  }

  std::optional<int64_t> batch_size() const override {
    if constexpr (!Stateful<Object> && requires(Object& data) { data.options().batch_size; }) {
      return static_cast<int64_t>(data().options().batch_size);
    }
    return std::nullopt;
  }

  bool asks_to_be_shared() const override {
    if constexpr (kShareable) return data().is_always_shared();
    return false;
  }

  void share_next_pass() override {
    if constexpr (kShareable) data().share_next_pass();
  }

  bool is_loader() const override { return kShareable; }

  void follow(const Value& state) override {
    if constexpr (kShareable) data().follow(state);
  }

  void begin_pass() override {
    if constexpr (kSinglePass) {
      // A torch::data loader refuses to begin while its workers still hold jobs of the last pass.
      try {
        return place(std::begin(data()));
      } catch (const std::exception&) {
        if (!iterator_ || !advance()) throw;
        while (advance()) {
        }
      }
    }
    iterator_.reset();
    place(std::begin(data()));
  }

  void resume_pass(int64_t position, int64_t calls) override {
    if constexpr (kResumable) {
      iterator_.reset();
      place(data().resume_at(position));
    } else {
      begin_pass();
      if (Stateful<Object> && calls > 0) return;
      if constexpr (std::random_access_iterator<Iterator>) {
        std::ranges::advance(*iterator_, position, std::end(data()));
      } else {
        while (position-- > 0 && advance()) {
        }
      }
    }
  }

  bool next() override {
    if (!advance()) return false;
    read_ = false;  // If this throws, the next fetch tries the same batch.
    this->batch_ = **iterator_;
    return read_ = true;
  }

  bool must_outlast(const Source& other) const override {
    return kSinglePass && std::is_reference_v<Data> && typeid(other) == typeid(*this) &&
           static_cast<const RangeSource&>(other).address_ == address_;
  }

 private:
  void place(Iterator iterator) {
    iterator_.emplace(std::move(iterator));
    read_ = false;
  }

  // The increment waits for the next fetch: on many iterators it is what loads a batch.
  bool advance() {
    if (std::exchange(read_, false)) ++*iterator_;
    read_ = *iterator_ != std::end(data());
    return read_;
  }

  const void* address_;
  std::optional<Iterator> iterator_;
  bool read_ = false;
};

template <class Data, class Batch>
class GeneratorSource final : public TypedSource<Data, Batch> {
  using Base = TypedSource<Data, Batch>;

 public:
  using Base::Base;

  bool is_generator() const override { return true; }

  std::string closure() const override {
    if constexpr (std::is_class_v<typename Base::Object>) {
      return {reinterpret_cast<const char*>(std::addressof(this->data())),
              sizeof(typename Base::Object)};
    }
    return {};
  }
  void begin_pass() override {}

  void resume_pass(int64_t /*position*/, int64_t calls) override {
    if constexpr (!Stateful<typename Base::Object>) {
      while (calls-- > 0) static_cast<void>(this->data()());
    }
  }

  bool next() override {
    std::optional<Batch> batch = this->data()();
    if (batch) this->batch_ = std::move(*batch);
    return batch.has_value();
  }
};

template <class T, class Batch>
concept SourceOf =
    RangeOf<T, Batch> || GeneratorOf<T, Batch> ||
    (PointsToIterable<T> && RangeOf<std::remove_reference_t<decltype(*std::declval<T&>())>, Batch>);

template <class Data, class Batch>
std::unique_ptr<Source> make_source(Data&& data, Batch& batch) {
  if constexpr (GeneratorOf<std::remove_reference_t<Data>, Batch>) {
    return std::make_unique<GeneratorSource<Data, Batch>>(std::forward<Data>(data), batch);
  } else {
    return std::make_unique<RangeSource<Data, Batch>>(std::forward<Data>(data), batch);
  }
}

}  // namespace firesteel::detail

#pragma once

// Reads the objects of a tokenizer.json, and refuses by name whatever nobody asked for.

#include <functional>
#include <optional>
#include <set>

#include "firesteel/core/refusal.h"
#include "firesteel/core/value.h"

namespace firesteel::detail::tokenizer {

constexpr size_t kMaxTokenBytes = 16384;            // Also of a pattern, or any other setting.
constexpr size_t kMaxVocabularyBytes = 32'000'000;  // Of all tokens together.
constexpr size_t kMaxSteps = 64;                    // In one Sequence.
constexpr int64_t kMaxTokenId = (int64_t{1} << 31) - 2;

/// `value` as a string of at most `kMaxTokenBytes`.
const std::string& short_string(const Value& value, std::string_view name);
/// `value` as an integer from 0 to `most`.
int64_t whole_number(const Value& value, std::string_view name, int64_t most = kMaxTokenId);

/// One object of the file. A null setting is taken for a missing one.
class JsonSection {
 public:
  /// `name` is the path to it, which is empty for the whole file.
  JsonSection(const Value& value, std::string name);

  std::string name_of(std::string_view key) const;
  const Value* find(std::string_view key);
  const Value& at(std::string_view key);
  JsonSection section(std::string_view key) { return {at(key), name_of(key)}; }
  const Value::List& list(std::string_view key) { return at(key).as<Value::List>(name_of(key)); }

  // Without a fallback, the setting must be there.
  bool flag(std::string_view key, std::optional<bool> fallback = {});
  int64_t number(std::string_view key, std::optional<int64_t> fallback = {},
                 int64_t most = kMaxTokenId);
  std::string text(std::string_view key, const char* fallback = nullptr);
  /// A text of one character.
  std::string character(std::string_view key);
  /// A text that is one of `known`.
  std::string choice(std::string_view key, const std::vector<std::string>& known,
                     const char* fallback = nullptr);

  /// For settings that change neither ids nor decoded text.
  void ignore(std::initializer_list<std::string_view> keys);
  /// Refuses a setting that was neither read nor ignored, unless it is null or false.
  void finish() const;
  [[noreturn]] void refuse_type(std::string_view type) const;

 private:
  const Dict* settings_;
  std::string name_;
  std::set<std::string, std::less<>> known_;
};

/// Calls `read(step, its type)` for the part `key` of `file`, if there is one, or for each step
/// under `list_key` if it is a Sequence.
void for_each_step(JsonSection& file, std::string_view key, std::string_view list_key,
                   const std::function<void(JsonSection&, const std::string&)>& read);

}  // namespace firesteel::detail::tokenizer

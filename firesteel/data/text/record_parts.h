#pragma once

// Which fields of a record mean what.

#include <optional>
#include <string>

#include "firesteel/core/value.h"
#include "firesteel/data/text/text_options.h"

namespace firesteel::detail {

struct RecordParts {
  enum class Kind : uint8_t { text, prompt, chat, labeled };

  Kind kind = Kind::text;
  /// The text, or the prompt with its context.
  std::string first;
  /// The completion, or the second text of a pair.
  std::optional<std::string> second;
  /// What goes before a prompt, or into a chat's first message.
  std::string system;
  Value label;
  Value::List messages;
  /// The messages that belong to the prompt, of which none is learned.
  size_t prompt_messages = 0;
  Value tools;
};

/// Refuses a record that lacks what `task` needs. A field that is null counts as missing.
RecordParts parts_of_record(const Dict& record, const TextFields& fields, TextTask task);

}  // namespace firesteel::detail

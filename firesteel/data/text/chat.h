#pragma once

#include <optional>
#include <string>

#include "firesteel/core/value.h"
#include "firesteel/formats/tokenizer/tokenizer.h"

namespace firesteel {

struct ChatOptions {
  /// Ends the text with what begins the assistant's turn, to ask a model for its answer.
  bool add_generation_prompt = false;
  /// Others that the template reads, such as `tools`.
  Dict variables;
  /// The Jinja source of a chat template, in place of the tokenizer's.
  std::optional<std::string> chat_template;
};

/// A chat as the text that a model was tuned on. Each message is a Dict with a `role` and a
/// `content`. The text has its special tokens, so encode it with `.special_tokens = false`. Throws
/// if there is no template, or if it needs a part of Jinja that Firesteel lacks.
FIRESTEEL_API std::string apply_chat_template(const Tokenizer& tokenizer,
                                              const Value::List& messages,
                                              const ChatOptions& options = {});

}  // namespace firesteel

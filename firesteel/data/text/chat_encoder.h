#pragma once

// From a chat to its tokens, and the labels of the assistant's turns.

#include "firesteel/data/text/record_parts.h"
#include "firesteel/data/text/text_dataset.h"
#include "firesteel/formats/jinja/template.h"

namespace firesteel::detail {

/// The given template, or else the tokenizer's. Refuses one that is missing or cannot be parsed.
jinja::Template parsed_chat_template(const Tokenizer& tokenizer,
                                     const std::optional<std::string>& given);

/// The variables that Transformers gives a template, but for the messages.
Dict chat_variables(const Tokenizer& tokenizer);

class ChatEncoder {
 public:
  /// A template that is missing or wrong is refused only when a chat needs it.
  ChatEncoder(Tokenizer tokenizer, const TextOptions& options);

  /// The labels past `max_length` are left out.
  TextSample encode(const RecordParts& parts) const;

 private:
  Tokenizer tokenizer_;
  int64_t max_length_;
  int64_t eos_id_;
  Dict variables_;
  std::optional<jinja::Template> template_;
  std::string refusal_;
};

}  // namespace firesteel::detail

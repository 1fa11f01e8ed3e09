#include "firesteel/data/text/chat.h"

#include "firesteel/core/error.h"
#include "firesteel/data/text/chat_encoder.h"

namespace firesteel {

std::string apply_chat_template(const Tokenizer& tokenizer, const Value::List& messages,
                                const ChatOptions& options) {
  Dict variables = detail::chat_variables(tokenizer);
  variables["add_generation_prompt"] = options.add_generation_prompt;
  for (const auto& [name, value] : options.variables) variables[name] = value;
  try {
    return detail::parsed_chat_template(tokenizer, options.chat_template)
        .render(messages, variables)
        .text;
  } catch (const Error& error) {
    detail::fail("apply_chat_template", error.what());
  }
}

}  // namespace firesteel

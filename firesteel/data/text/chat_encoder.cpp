#include "firesteel/data/text/chat_encoder.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/data/text/boundaries.h"
#include "firesteel/io/json.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel::detail {
namespace {

using jinja::TextRange;

constexpr size_t kMaxMessages = 10'000;
constexpr size_t kMaxMessagesRenderedAgain = 200;

// A role that nobody knows may be the assistant's, misspelled, whose turn would not be learned.
std::string usual_role(const std::string& role, const jinja::Template& chat_template) {
  std::string name = folded_word(role);
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (is_one_of({"user", "human"})) return "user";
  if (is_one_of({"assistant", "gpt", "model", "bot", "ai"})) return "assistant";
  if (is_one_of({"system", "developer", "tool", "function", "ipython", "observation"})) return name;
  if (!chat_template.has_string(role)) {
    refuse("expected the role 'system', 'user', 'assistant' or 'tool', or one that the chat",
           " template names, got ", in_quotes(role));
  }
  return role;
}

// ShareGPT's messages have 'from' and 'value'.
Dict usual_message(const Value& given, size_t index, const jinja::Template& chat_template) {
  Dict message = given.kind() == Value::Kind::dict ? given.as<Dict>() : Dict();
  for (const auto& [name, other] : {std::pair{"role", "from"}, {"content", "value"}}) {
    if (!message.contains(name) && message.contains(other)) message[name] = message.at(other);
  }
  const Value* role = message.find("role");
  const Value* content = message.find("content");
  const Value* calls = message.find("tool_calls");
  const bool says = (content != nullptr && !content->is_null()) ||  //
                    (calls != nullptr && !calls->is_null());
  if (role == nullptr || role->kind() != Value::Kind::string || !says) {
    refuse("expected a 'role' and a 'content' in message ", index + 1, ", got ",
           in_quotes(concat(given)));
  }
  message["role"] = usual_role(role->as<std::string>(), chat_template);
  return message;
}

size_t common_start(std::string_view a, std::string_view b) {
  size_t size = std::ranges::mismatch(a, b).in1 - a.begin();
  while (size > 0 && size < a.size() && (a[size] & 0xc0) == 0x80) --size;  // Inside a character.
  return size;
}

/// One chat as text, and the parts of that text that are learned.
class RenderedChat {
 public:
  RenderedChat(const jinja::Template& chat_template, Dict variables, const RecordParts& parts)
      : template_(chat_template), variables_(std::move(variables)) {
    if (parts.messages.empty() || parts.messages.size() > kMaxMessages) {
      refuse("expected a chat of 1 to ", kMaxMessages, " messages, got ", parts.messages.size());
    }
    for (size_t i = 0; i < parts.messages.size(); ++i) {
      add(usual_message(parts.messages[i], i, template_), parts.system, i >= parts.prompt_messages);
    }
    // A table with tools of several shapes keeps them as JSON in a string.
    const bool is_json = parts.tools.kind() == Value::Kind::string;
    if (!is_json || !parts.tools.as<std::string>().empty()) {
      variables_["tools"] = is_json ? parse_json(parts.tools.as<std::string>()) : parts.tools;
    }
    whole_ = template_.render(messages_, variables_);
    if (!answers_.empty()) require_written(messages_[answers_.back()].as<Dict>());
  }

  const std::string& text() const { return whole_.text; }
  bool ends_with_answer() const { return !answers_.empty() && answers_.back() + 1 == size(); }

  /// In rising order.
  std::vector<TextRange> learned() const {
    if (answers_.empty()) return {};
    const auto is_found = [&](size_t i) { return whole_.messages[i].end > 0; };
    const bool are_found = std::ranges::all_of(answers_, is_found);
    if (!whole_.generated.empty()) return are_found ? marked_in_answers() : all_marked();
    return are_found ? after_headers() : by_rendering_again();
  }

 private:
  size_t size() const { return messages_.size(); }

  // A template for pictures may want a list of parts, and write nothing for a string. Only the last
  // word is sought, since templates trim an answer and take its reasoning apart.
  void require_written(const Dict& answer) const {
    const Value* content = answer.find("content");
    const Value* calls = answer.find("tool_calls");
    if (content == nullptr || content->kind() != Value::Kind::string) return;
    if (calls != nullptr && !calls->is_null()) return;
    const std::string_view said = content->as<std::string>();
    const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
    const auto last = std::find_if(said.rbegin(), said.rend(), is_letter);
    const std::string_view word(std::find_if_not(last, said.rend(), is_letter).base(), last.base());
    if (text().find(word.substr(0, 32)) == std::string::npos) {
      refuse("the chat template leaves out the answer ", in_quotes(said),
             R"(; it may want a content such as [{"type": "text", "text": "..."}])");
    }
  }

  // OpenAI's files give an answer that is not learned a weight of 0.
  void add(Dict message, const std::string& system, bool may_learn) {
    const std::string role = message.get<std::string>("role");
    if (messages_.empty() && !system.empty() && role != "system") {
      messages_.emplace_back(Dict{{"role", "system"}, {"content", system}});
    }
    const Value* weight = message.find("weight");
    const bool is_off = weight != nullptr && weight->is_number() && weight->as<double>() == 0;
    if (role == "assistant" && may_learn && !is_off) answers_.push_back(size());
    has_unlearned_answer_ |= role == "assistant" && (!may_learn || is_off);
    messages_.emplace_back(std::move(message));
  }

  std::string start_of_chat(size_t count, bool add_generation_prompt) const {
    Dict variables = variables_;
    variables["add_generation_prompt"] = add_generation_prompt;
    const auto end = messages_.begin() + static_cast<std::ptrdiff_t>(count);
    return template_.render({messages_.begin(), end}, variables).text;
  }

  std::vector<TextRange> all_marked() const {
    if (has_unlearned_answer_) refuse_unknown_turns();
    return whole_.generated;
  }

  std::vector<TextRange> marked_in_answers() const {
    std::vector<TextRange> ranges;
    auto answer = answers_.begin();
    for (const TextRange& range : whole_.generated) {
      while (answer != answers_.end() && whole_.messages[*answer].end <= range.begin) ++answer;
      if (answer != answers_.end() && whole_.messages[*answer].begin < range.end) {
        ranges.push_back(range);
      }
    }
    return ranges;
  }

  // An answer is what the template wrote for its message, less the header: the part of that which
  // a generation prompt has too. An answer that opens the chat may have more before its header.
  std::vector<TextRange> after_headers() const {
    const auto first = std::ranges::find_if(answers_, [](size_t i) { return i > 0; });
    if (first == answers_.end()) return {};
    const TextRange& model = whole_.messages[*first];
    const size_t prompted = common_start(text(), start_of_chat(*first, true));
    const std::string_view all = text();
    const std::string_view header =
        all.substr(model.begin, std::clamp(prompted, model.begin, model.end) - model.begin);
    std::vector<TextRange> ranges;
    for (const size_t i : answers_) {
      const auto [begin, end] = whole_.messages[i];
      const std::string_view own = all.substr(begin, end - begin);
      const size_t found = i == 0 ? own.find(header) : std::string_view::npos;
      const size_t skipped =
          found != std::string_view::npos ? found + header.size() : common_start(own, header);
      if (!ranges.empty() && begin < ranges.back().end) refuse_unknown_turns();
      ranges.push_back({begin + skipped, end});
    }
    return ranges;
  }

  // For a template that does not write its messages in a loop over them.
  std::vector<TextRange> by_rendering_again() const {
    if (size() > kMaxMessagesRenderedAgain) {
      refuse("it has ", size(), " messages, and the limit for this chat template is ",
             kMaxMessagesRenderedAgain);
    }
    std::vector<TextRange> ranges;
    for (const size_t i : answers_) {
      if (i == 0) continue;
      const std::string before = start_of_chat(i, true);
      const std::string with = start_of_chat(i + 1, false);
      if (!text().starts_with(with) || !with.starts_with(before) || with == before ||
          (!ranges.empty() && before.size() < ranges.back().end)) {
        refuse_unknown_turns();
      }
      ranges.push_back({before.size(), with.size()});
    }
    return ranges;
  }

  [[noreturn]] static void refuse_unknown_turns() {
    refuse("the chat template does not show where the assistant's turns are; give a",
           " .chat_template that writes each in a loop over the messages");
  }

  const jinja::Template& template_;
  Dict variables_;
  Value::List messages_;
  std::vector<size_t> answers_;
  bool has_unlearned_answer_ = false;
  jinja::Rendered whole_;
};

/// Finds rising places of a text among its tokens. A tokenizer cuts a text at each special token,
/// so only what follows the last known one is encoded again.
class TokenCursor {
 public:
  TokenCursor(const Tokenizer& tokenizer, std::string_view text, std::span<const int64_t> tokens)
      : tokenizer_(tokenizer), text_(text), tokens_(tokens) {}

  TokenBoundary at(size_t place) const {
    place = std::max(place, byte_);
    TokenBoundary found =
        boundary_after(tokenizer_, text_.substr(byte_, place - byte_), tokens_.subspan(token_));
    found.before += token_;
    return found;
  }

  /// If a special token and white space are last before `place`, the tokens up to that one.
  std::optional<size_t> pass_special_token(size_t place) {
    const std::string_view head = text_.substr(0, place);
    const size_t end = head.find_last_not_of(" \t\r\n") + 1;
    const size_t count = at(end).before;
    if (count == 0) return std::nullopt;
    const std::string token = tokenizer_.id_to_token(tokens_[count - 1]).value_or("");
    if (token.empty() || !head.substr(0, end).ends_with(token) ||
        !tokenizer_.decode({tokens_[count - 1]}).empty()) {
      return std::nullopt;
    }
    byte_ = end - token.size();
    token_ = count - 1;
    return count;
  }

 private:
  const Tokenizer& tokenizer_;
  std::string_view text_;
  std::span<const int64_t> tokens_;
  size_t byte_ = 0;
  size_t token_ = 0;
};

}  // namespace

jinja::Template parsed_chat_template(const Tokenizer& tokenizer,
                                     const std::optional<std::string>& given) {
  const std::optional<std::string>& source = given ? given : tokenizer.chat_template();
  if (!source) {
    refuse("a chat needs a chat template, and the tokenizer has none; use that of a model that was",
           " tuned on chats, or set .chat_template");
  }
  return jinja::Template(*source);
}

Dict chat_variables(const Tokenizer& tokenizer) {
  Dict variables{{"add_generation_prompt", false}, {"tools", Value()}, {"documents", Value()}};
  for (const std::string role : {"bos", "eos", "pad", "unk", "sep", "cls", "mask"}) {
    if (const auto id = tokenizer.special_id(role))
      variables[role + "_token"] = tokenizer.id_to_token(*id).value_or("");
  }
  return variables;
}

ChatEncoder::ChatEncoder(Tokenizer tokenizer, const TextOptions& options)
    : tokenizer_(std::move(tokenizer)),
      max_length_(options.max_length.value_or(0)),
      eos_id_(options.eos_id.value_or(0)),
      variables_(chat_variables(tokenizer_)) {
  variables_["eos_token"] = tokenizer_.id_to_token(eos_id_).value_or("");
  try {
    template_ = parsed_chat_template(tokenizer_, options.chat_template);
  } catch (const Error& error) {
    refusal_ = error.what();
  }
}

TextSample ChatEncoder::encode(const RecordParts& parts) const {
  if (!template_) refuse(refusal_);
  const RenderedChat chat(*template_, variables_, parts);
  std::vector<int64_t> tokens = bare_tokens(tokenizer_, chat.text());
  std::vector<int64_t> labels(tokens.size(), kIgnoredLabel);
  TokenCursor cursor(tokenizer_, chat.text(), tokens);
  std::optional<size_t> unstopped;  // Where the last answer ends, if no special token ends it.
  for (const TextRange& range : chat.learned()) {
    unstopped.reset();
    const size_t begin = cursor.at(range.begin).before;
    if (begin >= static_cast<size_t>(max_length_)) break;
    std::optional<size_t> end = cursor.pass_special_token(range.end);
    if (!end) {
      const TokenBoundary boundary = cursor.at(range.end);
      end = unstopped = boundary.before + (boundary.is_spanned ? 1 : 0);
    }
    for (size_t i = begin; i < *end; ++i) labels[i] = tokens[i];
  }
  // The model must learn to stop, so the rest is learned too, up to an end token.
  if (unstopped && chat.ends_with_answer()) {
    if (tokens.empty() || tokens.back() != eos_id_) tokens.push_back(eos_id_);
    labels.resize(tokens.size());
    for (size_t i = *unstopped; i < tokens.size(); ++i) labels[i] = tokens[i];
  }
  return {std::move(tokens), std::move(labels)};
}

}  // namespace firesteel::detail

#include "firesteel/data/text/record_parts.h"

#include "firesteel/core/refusal.h"

namespace firesteel::detail {
namespace {

using FieldNames = std::initializer_list<std::string_view>;

struct FoundField {
  std::string_view name;
  const Value* value = nullptr;

  explicit operator bool() const { return value != nullptr; }
  bool is(Value::Kind kind) const { return value != nullptr && value->kind() == kind; }
  const std::string& text() const {
    if (!is(Value::Kind::string)) {
      refuse("expected a string in ", in_quotes(name), ", got ", in_quotes(concat(*value)));
    }
    return value->as<std::string>();
  }
  const Value::List& list() const {
    if (!is(Value::Kind::list)) {
      refuse("expected a list of messages in ", in_quotes(name), ", got ",
             in_quotes(concat(*value)));
    }
    return value->as<Value::List>();
  }
};

class RecordReader {
 public:
  RecordReader(const Dict& record, const TextFields& fields) : record_(record), fields_(fields) {}

  RecordParts read(TextTask task) const {
    if (task == TextTask::classification || task == TextTask::regression) return labeled();
    const bool names_prompt = !fields_.prompt.empty() || !fields_.completion.empty();
    const bool names_text = !fields_.text.empty() || !fields_.label.empty();
    if (!fields_.messages.empty()) return chat(field(fields_.messages, {}));
    if (names_prompt || task == TextTask::seq2seq) return prompted();
    if (!names_text && task != TextTask::masked) {
      if (const FoundField messages = usual({"messages", "conversations", "conversation"})) {
        return chat(messages);
      }
      const FoundField answer = completion();
      if (prompt() && (answer.is(Value::Kind::string) || answer.is(Value::Kind::list))) {
        return prompted();
      }
    }
    if (task == TextTask::automatic && (!fields_.label.empty() || has_label())) return labeled();
    const FoundField text = field(fields_.text, {"text", "content", "sentence"});
    if (!text && task != TextTask::masked && prompt() && completion()) return prompted();
    if (!text) {
      lacks(task == TextTask::masked ? "'text'"
                                     : "'text', 'messages', or 'prompt' and 'completion'");
    }
    return {.first = text.text()};
  }

 private:
  [[noreturn]] void lacks(std::string_view wanted) const {
    std::vector<std::string> names;
    for (const auto& [name, value] : record_) {
      names.push_back(in_quotes(name) + (value.is_null() ? " (null)" : ""));
    }
    refuse("expected a record with ", wanted, ", got ", names.empty() ? "no field" : "the fields ",
           short_list(names), "; .fields can name others");
  }

  FoundField usual(FieldNames names) const {
    for (const std::string_view name : names) {
      const Value* value = record_.find(name);
      if (value != nullptr && !value->is_null()) return {name, value};
    }
    return {};
  }

  FoundField field(const std::string& given, FieldNames names) const {
    if (given.empty()) return usual(names);
    const FoundField found = usual({given});
    if (!found) lacks(in_quotes(given));
    return found;
  }

  // 'source' comes late, since it often says where a record is from.
  FoundField prompt() const {
    return field(fields_.prompt.empty() ? fields_.text : fields_.prompt,
                 {"prompt", "instruction", "question", "query", "input", "inputs", "input_text",
                  "document", "article", "dialogue", "text", "source", "src"});
  }

  FoundField completion() const {
    return field(fields_.completion, {"completion", "response", "output", "answer", "target", "tgt",
                                      "targets", "target_text", "summary", "highlights"});
  }

  bool has_label() const {
    return record_.contains("label") || usual({"labels"}) ||
           (usual({"target"}) && usual({"text", "sentence"}));
  }

  RecordParts chat(const FoundField& messages) const {
    RecordParts parts{.kind = RecordParts::Kind::chat, .messages = messages.list()};
    if (const FoundField system = usual({"system", "system_prompt"})) parts.system = system.text();
    if (const FoundField tools = usual({"tools"})) parts.tools = *tools.value;
    return parts;
  }

  RecordParts prompted() const {
    const FoundField question = prompt();
    const FoundField answer = completion();
    if (!question || !answer) lacks("'prompt' and 'completion', or 'source' and 'target'");
    if (question.is(Value::Kind::list)) {
      RecordParts parts = chat(question);
      parts.prompt_messages = parts.messages.size();
      parts.messages.insert(parts.messages.end(), answer.list().begin(), answer.list().end());
      return parts;
    }
    RecordParts parts{.kind = RecordParts::Kind::prompt, .first = question.text()};
    parts.second = answer.text();
    const FoundField context =
        fields_.context.empty() ? usual({"context", "input"}) : usual({fields_.context});
    if (!fields_.context.empty() && !record_.contains(fields_.context)) {
      lacks(in_quotes(fields_.context));
    }
    const bool is_wanted = !fields_.context.empty() || fields_.prompt.empty();
    if (context && is_wanted && context.name != question.name && context.name != answer.name &&
        !context.text().empty()) {
      parts.first += "\n\n" + context.text();
    }
    if (const FoundField system = usual({"system", "system_prompt"})) parts.system = system.text();
    return parts;
  }

  std::pair<FoundField, FoundField> classified_texts() const {
    if (fields_.text.empty() && fields_.text_pair.empty()) {
      for (const auto& [first, second] : {std::pair{"text", "text_pair"},
                                          {"sentence1", "sentence2"},
                                          {"premise", "hypothesis"},
                                          {"question1", "question2"},
                                          {"question", "sentence"},
                                          {"question", "passage"},
                                          {"text1", "text2"},
                                          {"text_a", "text_b"}}) {
        if (usual({first}) && usual({second})) return {usual({first}), usual({second})};
      }
    }
    return {field(fields_.text, {"text", "content", "sentence"}), field(fields_.text_pair, {})};
  }

  RecordParts labeled() const {
    const auto [first, second] = classified_texts();
    if (!first) lacks("'text' and 'label'");
    RecordParts parts{.kind = RecordParts::Kind::labeled, .first = first.text()};
    if (second) parts.second = second.text();
    const std::string name = fields_.label.empty() ? "label" : fields_.label;
    if (const Value* label = record_.find(name)) {
      parts.label = *label;
    } else if (const FoundField other = field(fields_.label, {"labels", "target"})) {
      parts.label = *other.value;
    } else {
      lacks("'label'");
    }
    return parts;
  }

  const Dict& record_;
  const TextFields& fields_;
};

}  // namespace

RecordParts parts_of_record(const Dict& record, const TextFields& fields, TextTask task) {
  return RecordReader(record, fields).read(task);
}

}  // namespace firesteel::detail

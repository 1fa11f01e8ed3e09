#include "firesteel/formats/tokenizer/base/section.h"

#include <algorithm>

#include "firesteel/core/text.h"

namespace firesteel::detail::tokenizer {

const std::string& short_string(const Value& value, std::string_view name) {
  const std::string& text = value.as<std::string>(name);
  if (text.size() > kMaxTokenBytes) {
    refuse(name, " has ", text.size(), " bytes; the limit is ", kMaxTokenBytes);
  }
  return text;
}

int64_t whole_number(const Value& value, std::string_view name, int64_t most) {
  const auto number = value.as<int64_t>(name);
  if (number < 0 || number > most) {
    refuse("expected ", name, " to be from 0 to ", most, ", got ", number);
  }
  return number;
}

JsonSection::JsonSection(const Value& value, std::string name)
    : settings_(&value.as<Dict>(name.empty() ? "its JSON" : name)), name_(std::move(name)) {}

std::string JsonSection::name_of(std::string_view key) const {
  return (name_.empty() ? "" : name_ + '.').append(key);
}

const Value* JsonSection::find(std::string_view key) {
  known_.emplace(key);
  const Value* value = settings_->find(key);
  return value != nullptr && !value->is_null() ? value : nullptr;
}

const Value& JsonSection::at(std::string_view key) {
  const Value* value = find(key);
  if (value == nullptr) refuse("it has no ", in_quotes(name_of(key)));
  return *value;
}

bool JsonSection::flag(std::string_view key, std::optional<bool> fallback) {
  return fallback && find(key) == nullptr ? *fallback : at(key).as<bool>(name_of(key));
}

int64_t JsonSection::number(std::string_view key, std::optional<int64_t> fallback, int64_t most) {
  return fallback && find(key) == nullptr ? *fallback : whole_number(at(key), name_of(key), most);
}

std::string JsonSection::text(std::string_view key, const char* fallback) {
  if (fallback != nullptr && find(key) == nullptr) return fallback;
  return short_string(at(key), name_of(key));
}

std::string JsonSection::character(std::string_view key) {
  std::string given = text(key);
  if (given.empty() || first_code_point(given).bytes != given.size()) {
    refuse("expected ", name_of(key), " to be one character, got ", in_quotes(given));
  }
  return given;
}

std::string JsonSection::choice(std::string_view key, const std::vector<std::string>& known,
                                const char* fallback) {
  std::string given = text(key, fallback);
  if (std::ranges::find(known, given) == known.end()) {
    refuse("expected ", name_of(key), " to be one of ", quoted_list(known), ", got ",
           in_quotes(given));
  }
  return given;
}

void JsonSection::ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) known_.emplace(key);
}

void JsonSection::finish() const {
  for (const auto& [key, value] : *settings_) {
    const bool off = value.is_null() || (value.kind() == Value::Kind::boolean && !value.as<bool>());
    if (!off && !known_.contains(key)) {
      refuse("Firesteel does not know the setting ", in_quotes(key), " of ",
             name_.empty() ? "a tokenizer" : name_);
    }
  }
}

void JsonSection::refuse_type(std::string_view type) const {
  refuse("Firesteel does not know the type ", in_quotes(type), " of ", name_);
}

void for_each_step(JsonSection& file, std::string_view key, std::string_view list_key,
                   const std::function<void(JsonSection&, const std::string&)>& read) {
  size_t steps = 0;
  const std::function<void(JsonSection)> visit = [&](JsonSection step) {
    if (const std::string type = step.text("type"); type == "Sequence") {
      size_t index = 0;
      for (const Value& item : step.list(list_key)) {
        if (++steps > kMaxSteps) refuse("its ", key, " has more than ", kMaxSteps, " steps");
        visit({item, concat(step.name_of(list_key), '[', index++, ']')});
      }
    } else {
      read(step, type);
    }
    step.finish();
  };
  if (file.find(key) != nullptr) visit(file.section(key));
}

}  // namespace firesteel::detail::tokenizer

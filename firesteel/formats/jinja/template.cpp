#include "firesteel/formats/jinja/template.h"

#include <algorithm>
#include <map>

#include "firesteel/core/refusal.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/jinja/builtins.h"
#include "firesteel/formats/jinja/lexer.h"
#include "firesteel/formats/jinja/parser.h"

namespace firesteel::detail::jinja {
namespace {

constexpr size_t kMaxTemplateBytes = 1'000'000;
constexpr int64_t kLeastFuel = 200'000'000;
constexpr int64_t kFuelForEachInputByte = 200;
constexpr int kMaxRunDepth = 400;

using Scope = std::map<std::string, Datum, std::less<>>;

class TemplateRun {
 public:
  TemplateRun(Scope variables, size_t messages, int64_t fuel) : fuel_(fuel) {
    scopes_.push_back(std::move(variables));
    out_.messages.resize(messages);
  }

  Rendered render(const Syntax& root) {
    try {
      run(root);
    } catch (const Error& error) {
      refuse_at_line(line_, error.what());
    }
    return std::move(out_);
  }

 private:
  using enum Syntax::Kind;
  enum class Flow : uint8_t { onward, next_turn, out_of_loop };

  void enter(const Syntax& syntax) {
    line_ = syntax.line;
    fuel_.spend(Fuel::kItem + std::ssize(syntax.name));
    if (++depth_ > kMaxRunDepth) refuse("its calls nest too deeply");
  }

  Flow run(const Syntax& syntax) {
    enter(syntax);
    const Flow flow = run_statement(syntax);
    --depth_;
    return flow;
  }

  Datum value_of(const Syntax& syntax) {
    enter(syntax);
    Datum value = evaluate(syntax);
    --depth_;
    return value;
  }

  Flow run_statement(const Syntax& syntax) {
    const std::vector<Syntax>& parts = syntax.parts;
    if (syntax.kind == block) {
      for (const Syntax& part : parts) {
        if (const Flow flow = run(part); flow != Flow::onward) return flow;
      }
    } else if (syntax.kind == output) {
      const Datum value = value_of(parts[0]);
      fuel_.spend(value.weight);
      out_.text += printed(value);
    } else if (syntax.kind == branches) {
      for (size_t i = 0; i < parts.size(); i += 2) {
        if (value_of(parts[i]).truth()) return run(parts[i + 1]);
      }
    } else if (syntax.kind == loop) {
      return run_loop(parts);
    } else if (syntax.kind == assign) {
      bind(parts[0], value_of(parts[1]));
    } else if (syntax.kind == macro) {
      if (scopes_.size() > 1) refuse("Firesteel lacks a macro inside a loop or another macro");
      scopes_.back()[syntax.name] = {.type = Datum::Type::function, .macro = &syntax};
    } else if (syntax.kind == generation) {
      if (captures_ > 0) refuse("Firesteel lacks 'generation' inside a macro or a 'set'");
      const size_t begin = out_.text.size();
      const size_t outer = out_.generated.size();
      in_scope({}, [&] { return run(parts[0]); });
      out_.generated.resize(outer);
      out_.generated.push_back({begin, out_.text.size()});
    } else {
      return syntax.name == "break" ? Flow::out_of_loop : Flow::next_turn;
    }
    return Flow::onward;
  }

  template <class Work>
  std::invoke_result_t<Work> in_scope(Scope scope, const Work& work) {
    scopes_.push_back(std::move(scope));
    auto result = work();
    scopes_.pop_back();
    return result;
  }

  void bind(const Syntax& target, const Datum& value) {
    if (target.kind == variable) {
      scopes_.back()[target.name] = value;
    } else if (target.kind == item) {
      const Datum space = value_of(target.parts[0]);
      if (!space.is(Datum::Type::space)) refuse("cannot set a part of ", space.description());
      fuel_.spend(std::ssize(space.body->items), target.parts[1].value.weight);
      put_entry(space.body->items, target.parts[1].value, value);
    } else {
      const Datum::Items values = elements_of(value, fuel_);
      if (values.size() != target.parts.size()) {
        refuse("expected ", target.parts.size(), " values to unpack, got ", values.size());
      }
      for (size_t i = 0; i < values.size(); ++i) bind(target.parts[i], values[i]);
    }
  }

  static Datum loop_variable(const Datum::Items& items, int64_t index) {
    const int64_t length = std::ssize(items);
    Datum::Items entries;
    for (const auto& [name, value] :
         {std::pair{"index0", Datum::of_int(index)},
          {"first", Datum::of_bool(index == 0)},
          {"last", Datum::of_bool(index + 1 == length)},
          {"index", Datum::of_int(index + 1)},
          {"revindex", Datum::of_int(length - index)},
          {"revindex0", Datum::of_int(length - index - 1)},
          {"length", Datum::of_int(length)},
          {"previtem", index > 0 ? items[index - 1] : Datum()},
          {"nextitem", index + 1 < length ? items[index + 1] : Datum()}}) {
      entries.push_back(Datum::of_text(name));
      entries.push_back(value);
    }
    return {.type = Datum::Type::space,
            .body = std::make_shared<Datum::Body>(Datum::Body{.items = std::move(entries)})};
  }

  Flow run_loop(const std::vector<Syntax>& parts) {
    Datum::Items items = elements_of(value_of(parts[1]), fuel_);
    std::erase_if(items, [&](const Datum& candidate) {
      return in_scope({}, [&] {
        bind(parts[0], candidate);
        return !value_of(parts[2]).truth();
      });
    });
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      fuel_.spend(8 * Fuel::kItem);
      const size_t begin = out_.text.size();
      const bool writes_message = items[i].message >= 0 && !in_message_ && captures_ == 0;
      if (writes_message) in_message_ = true;
      const Flow flow = in_scope({{"loop", loop_variable(items, i)}}, [&] {
        bind(parts[0], items[i]);
        return run(parts[3]);
      });
      if (writes_message) {
        in_message_ = false;
        TextRange& range = out_.messages[items[i].message];
        if (out_.text.size() - begin > range.end - range.begin) range = {begin, out_.text.size()};
      }
      if (flow == Flow::out_of_loop) break;
    }
    return items.empty() ? in_scope({}, [&] { return run(parts[4]); }) : Flow::onward;
  }

  // A macro sees its own variables and the template's, and not those of its caller.
  Datum look_up(const std::string& name) {
    fuel_.spend(std::ssize(scopes_), std::ssize(name));
    for (size_t i = scopes_.size(); i-- > 0;) {
      if (i > 0 && i < frame_) continue;
      if (const auto found = scopes_[i].find(name); found != scopes_[i].end()) return found->second;
    }
    Datum missing = Datum::missing(name);
    if (is_builtin_function(name)) missing.type = Datum::Type::function;
    return missing;
  }

  Datum capture(const Syntax& body) {
    std::string outer = std::exchange(out_.text, {});
    ++captures_;
    in_scope({}, [&] { return run(body); });
    --captures_;
    return Datum::of_text(std::exchange(out_.text, std::move(outer)));
  }

  Datum call_macro(const Syntax& defined, const CallArguments& given) {
    const size_t count = defined.parts.size() - 1;
    fuel_.spend(std::ssize(defined.parts), Fuel::kItem * (1 + std::ssize(given.by_name)));
    const size_t frame = std::exchange(frame_, scopes_.size());
    Datum text = in_scope({}, [&] {
      size_t used = 0;
      for (size_t i = 0; i < count; ++i) {
        const Syntax& parameter = defined.parts[i];
        const bool is_given =
            i < given.by_position.size() ||
            std::ranges::any_of(
                given.by_name,
                [&](const auto& argument) { return argument.first == parameter.name; });
        used += is_given ? 1 : 0;
        Datum value = is_given ? given.get(i, parameter.name) : value_of(parameter.parts[0]);
        scopes_.back()[parameter.name] = std::move(value);
      }
      if (used != given.by_position.size() + given.by_name.size()) {
        refuse("the macro ", in_quotes(defined.name), " got an argument that it does not take");
      }
      return capture(defined.parts.back());
    });
    frame_ = frame;
    return text;
  }

  Datum evaluate_call(const Syntax& syntax) {
    const Datum object = value_of(syntax.parts[0]);
    CallArguments given;
    for (size_t i = 1; i < syntax.parts.size(); ++i) {
      const Syntax& part = syntax.parts[i];
      const Datum value = value_of(part.kind == keyword ? part.parts[0] : part);
      if (object.macro == nullptr) fuel_.spend(value.weight);
      if (part.kind == keyword) {
        given.by_name.emplace_back(part.name, value);
      } else {
        given.by_position.push_back(value);
      }
    }
    if (syntax.kind == filter) return apply_filter(syntax.name, object, given, fuel_);
    if (syntax.kind == test) return Datum::of_bool(apply_test(syntax.name, object, given, fuel_));
    if (syntax.kind == method) {
      fuel_.spend(object.weight);
      return call_method(syntax.name, object, given, fuel_);
    }
    if (!object.is(Datum::Type::function)) refuse("cannot call ", object.description());
    if (object.macro != nullptr) return call_macro(*object.macro, given);
    return call_builtin_function(object.body->text, given, fuel_);
  }

  Datum evaluate(const Syntax& syntax) {
    const std::vector<Syntax>& parts = syntax.parts;
    switch (syntax.kind) {
      case literal:
        return syntax.value;
      case variable:
        return look_up(syntax.name);
      case captured:
        return capture(parts[0]);
      case call:
      case method:
      case filter:
      case test:
        return evaluate_call(syntax);
      case logical: {
        Datum left = value_of(parts[0]);
        return left.truth() == (syntax.name == "or") ? std::move(left) : value_of(parts[1]);
      }
      case choice:
        return value_of(parts[value_of(parts[1]).truth() ? 0 : 2]);
      default:
        Datum::Items operands;
        operands.reserve(parts.size());
        for (const Syntax& part : parts) operands.push_back(value_of(part));
        return combine(syntax, std::move(operands));
    }
  }

  Datum combine(const Syntax& syntax, Datum::Items operands) {
    if (syntax.kind == list) return Datum::of_items(std::move(operands));
    if (syntax.kind == dict) {
      Datum::Items entries;
      for (size_t i = 0; i < operands.size(); i += 2) {
        fuel_.spend(operands[i].weight, std::ssize(entries));
        put_entry(entries, operands[i], operands[i + 1]);
      }
      return Datum::of_items(std::move(entries), Datum::Type::dict);
    }
    const Datum& first = operands[0];
    if (syntax.kind == item) return item_of(first, operands[1], fuel_);
    if (syntax.kind == slice) return slice_of(first, operands[1], operands[2], operands[3], fuel_);
    if (syntax.kind == binary) return binary_operation(syntax.name, first, operands[1], fuel_);
    if (syntax.name == "not") return Datum::of_bool(!first.truth());
    return binary_operation(syntax.name, Datum::of_int(0), first, fuel_);
  }

  Fuel fuel_;
  Rendered out_;
  std::vector<Scope> scopes_;
  size_t frame_ = 0;
  int depth_ = 0;
  int captures_ = 0;
  bool in_message_ = false;
  int64_t line_ = 1;
};

bool holds_string(const Syntax& syntax, std::string_view text) {
  if (syntax.value.is(Datum::Type::string)) return syntax.value.text() == text;
  return std::ranges::any_of(syntax.parts,
                             [&](const Syntax& part) { return holds_string(part, text); });
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxTemplateBytes) {
    refuse("the chat template has ", source.size(), " bytes; the limit is ", kMaxTemplateBytes);
  }
  if (!is_utf8(source)) refuse("the chat template is not UTF-8");
  root_ = std::make_shared<Syntax>(parse_template(source));
}

bool Template::has_string(std::string_view text) const { return holds_string(*root_, text); }

Rendered Template::render(const Value::List& messages, const Dict& variables) const {
  Datum::Items chat;
  for (const Value& message : messages) {
    chat.push_back(Datum::of_value(message));
    chat.back().message = std::ssize(chat) - 1;
  }
  Scope scope;
  for (const auto& [name, value] : variables) scope[name] = Datum::of_value(value);
  scope["messages"] = Datum::of_items(std::move(chat));
  int64_t fuel = kLeastFuel;
  for (const auto& [name, value] : scope) fuel += kFuelForEachInputByte * value.weight;
  return TemplateRun(std::move(scope), messages.size(), fuel).render(*root_);
}

}  // namespace firesteel::detail::jinja

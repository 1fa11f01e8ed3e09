#include "firesteel/core/value.h"

#include <ATen/ATen.h>

#include <array>
#include <map>
#include <ostream>
#include <ranges>

#include "firesteel/core/refusal.h"
#include "firesteel/core/thread_state.h"

namespace firesteel {
namespace {

std::string_view kind_name(Value::Kind kind) {
  constexpr std::array names{"null",     "a bool",   "an integer", "a number",
                             "a string", "a tensor", "a list",     "a dictionary"};
  return names.at(static_cast<size_t>(kind));
}

bool has_items(const Value& value) {
  return (value.kind() == Value::Kind::list && !value.as<Value::List>().empty()) ||
         (value.kind() == Value::Kind::dict && !value.as<Dict>().empty());
}

}  // namespace

// There is room to spare, since one walk over a value may start another.
detail::NestingGuard::NestingGuard() {
  size_t& depth = thread_state().value_depth;
  if (depth == 4 * kMaxNesting) refuse("a value nests deeper than ", kMaxNesting, " levels");
  ++depth;
}

detail::NestingGuard::~NestingGuard() { --thread_state().value_depth; }

struct Dict::Entries {
  std::list<Entry> ordered;
  std::map<std::string_view, std::list<Entry>::iterator> positions;  // Views of the entries' names.
};

Dict::Dict() = default;
Dict::Dict(Dict&& other) noexcept = default;
Dict& Dict::operator=(Dict&& other) noexcept = default;
Dict::~Dict() = default;

Dict::Dict(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) (*this)[name] = value;
}

Dict::Dict(const Dict& other) {
  for (const auto& [name, value] : other) (*this)[name] = value;
}

Dict& Dict::operator=(const Dict& other) {
  entries_ = Dict(other).entries_;
  return *this;
}

Value& Dict::operator[](std::string_view name) {
  if (!entries_) entries_ = std::make_unique<Entries>();
  if (const auto found = entries_->positions.find(name); found != entries_->positions.end()) {
    return found->second->second;
  }
  const auto added = entries_->ordered.emplace(entries_->ordered.end(), name, Value());
  entries_->positions.emplace(added->first, added);
  return added->second;
}

const Value* Dict::find(std::string_view name) const {
  if (!entries_) return nullptr;
  const auto found = entries_->positions.find(name);
  return found == entries_->positions.end() ? nullptr : &found->second->second;
}

const Value& Dict::at(std::string_view name) const {
  if (const Value* value = find(name)) return *value;
  constexpr size_t kNamesShown = 20;
  std::string names;
  for (const auto& entry : *this | std::views::take(kNamesShown)) {
    names += detail::concat(names.empty() ? "'" : ", '", entry.first, "'");
  }
  detail::fail("Dict::at", "no entry is named '", name, "'; ",
               empty() ? "there are none" : "there are ", names,
               size() > kNamesShown ? ", ..." : "");
}

void Dict::erase(std::string_view name) {
  if (contains(name)) entries_->ordered.erase(entries_->positions.extract(name).mapped());
}

void Dict::clear() { entries_.reset(); }
size_t Dict::size() const { return entries_ ? entries_->ordered.size() : 0; }
Dict::const_iterator Dict::begin() const {
  return entries_ ? entries_->ordered.cbegin() : const_iterator();
}

Dict::const_iterator Dict::end() const {
  return entries_ ? entries_->ordered.cend() : const_iterator();
}

void detail::visit_tensors(Value& value, const std::function<void(at::Tensor&)>& visit) {
  const NestingGuard guard;
  if (auto* held = std::get_if<std::shared_ptr<const at::Tensor>>(&value.data_)) {
    const auto own = std::make_shared<at::Tensor>(**held);
    *held = own;
    visit(*own);
  } else if (auto* list = std::get_if<Value::List>(&value.data_)) {
    for (Value& item : *list) visit_tensors(item, visit);
  } else if (auto* dict = std::get_if<Dict>(&value.data_)) {
    for (const auto& entry : *dict) visit_tensors((*dict)[entry.first], visit);
  }
}

Value::Value(const at::Tensor& value) {
  if (value.defined()) data_ = std::make_shared<const at::Tensor>(value);
}

// Copying and destroying use no recursion, so they work at any depth.
Value::Value(const Value& other) {
  std::vector<std::pair<const Value*, Value*>> pending;
  const auto copy = [&](const Value& from, Value& to) {
    if (has_items(from)) {
      pending.emplace_back(&from, &to);
    } else {
      to.data_ = from.data_;
    }
  };
  copy(other, *this);
  while (!pending.empty()) {
    const auto [from, to] = pending.back();
    pending.pop_back();
    if (const auto* list = std::get_if<List>(&from->data_)) {
      List& items = to->data_.emplace<List>(list->size());
      for (size_t i = 0; i < items.size(); ++i) copy((*list)[i], items[i]);
    } else {
      Dict& entries = to->data_.emplace<Dict>();
      for (const auto& [name, item] : std::get<Dict>(from->data_)) copy(item, entries[name]);
    }
  }
}

Value::~Value() {
  List pending;
  const auto take_nested = [&](Value& parent) {
    if (auto* list = std::get_if<List>(&parent.data_)) {
      for (Value& item : *list) {
        if (has_items(item)) pending.push_back(std::move(item));
      }
    } else if (auto* dict = std::get_if<Dict>(&parent.data_)) {
      for (const auto& [name, item] : *dict) {
        if (has_items(item)) pending.push_back(std::move((*dict)[name]));
      }
    }
  };
  take_nested(*this);
  while (!pending.empty()) {
    Value last = std::move(pending.back());
    pending.pop_back();
    take_nested(last);
  }
}

template <class T>
const T& Value::held(std::string_view name, Kind wanted) const {
  if (const T* value = std::get_if<T>(&data_)) return *value;
  detail::fail("Value::as", "expected ", name, " to be ", kind_name(wanted), ", got ",
               kind_name(kind()),
               kind() == Kind::tensor ? detail::concat(" of shape ", as_tensor(name).sizes()) : "");
}

bool Value::is_number() const {
  return kind() == Kind::integer || kind() == Kind::real ||
         (kind() == Kind::tensor && as<at::Tensor>().numel() == 1);
}

bool Value::as_boolean(std::string_view name) const { return held<bool>(name, Kind::boolean); }

int64_t Value::as_integer(std::string_view name) const {
  if (kind() == Kind::tensor && is_number() && !as_tensor(name).is_floating_point()) {
    return as_tensor(name).item<int64_t>();
  }
  return held<int64_t>(name, Kind::integer);
}

double Value::as_real(std::string_view name) const {
  if (kind() == Kind::integer) return static_cast<double>(std::get<int64_t>(data_));
  if (kind() == Kind::tensor && is_number()) return as_tensor(name).item<double>();
  return held<double>(name, Kind::real);
}

const std::string& Value::as_string(std::string_view name) const {
  return held<std::string>(name, Kind::string);
}

const at::Tensor& Value::as_tensor(std::string_view name) const {
  static const at::Tensor undefined;
  return is_null() ? undefined : *held<std::shared_ptr<const at::Tensor>>(name, Kind::tensor);
}

const Value::List& Value::as_list(std::string_view name) const {
  return held<List>(name, Kind::list);
}

const Dict& Value::as_dict(std::string_view name) const { return held<Dict>(name, Kind::dict); }

std::ostream& operator<<(std::ostream& out, const Value& value) {
  using Kind = Value::Kind;
  const detail::NestingGuard guard;
  switch (value.kind()) {
    case Kind::null:
      return out << "null";
    case Kind::boolean:
      return out << (value.as<bool>() ? "true" : "false");
    case Kind::integer:
      return out << value.as<int64_t>();
    case Kind::real:
      return out << value.as<double>();
    case Kind::string:
      return out << value.as<std::string>();
    case Kind::tensor:
      return value.is_number() ? out << value.as<double>() : out << value.as<at::Tensor>().cpu();
    case Kind::dict:
      return out << value.as<Dict>();
    case Kind::list:
      break;
  }
  const char* separator = "";
  out << '[';
  for (const Value& item : value.as<Value::List>()) out << std::exchange(separator, ", ") << item;
  return out << ']';
}

std::ostream& operator<<(std::ostream& out, const Dict& dict) {
  const char* separator = "";
  out << '{';
  for (const auto& [name, value] : dict)
    out << std::exchange(separator, ", ") << name << ": " << value;
  return out << '}';
}

}  // namespace firesteel

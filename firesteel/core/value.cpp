#include "firesteel/core/value.h"

#include <ATen/ATen.h>

#include <array>
#include <map>
#include <ostream>

#include "firesteel/core/error.h"

namespace firesteel {
namespace {

std::string_view kind_name(Value::Kind kind) {
  constexpr std::array names{"null",     "a bool",   "an integer", "a number",
                             "a string", "a tensor", "a list",     "a dictionary"};
  return names.at(static_cast<size_t>(kind));
}

}  // namespace

struct Dict::Entries {
  std::vector<Entry> ordered;
  std::map<std::string, size_t, std::less<>> positions;
};

Dict::Dict() = default;
Dict::Dict(Dict&& other) noexcept = default;
Dict& Dict::operator=(Dict&& other) noexcept = default;
Dict::~Dict() = default;

Dict::Dict(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) (*this)[name] = value;
}

Dict::Dict(const Dict& other)
    : entries_(other.entries_ ? std::make_unique<Entries>(*other.entries_) : nullptr) {}

Dict& Dict::operator=(const Dict& other) {
  entries_ = Dict(other).entries_;
  return *this;
}

Value& Dict::operator[](std::string_view name) {
  if (!entries_) entries_ = std::make_unique<Entries>();
  auto found = entries_->positions.find(name);
  if (found == entries_->positions.end()) {
    found = entries_->positions.emplace(name, size()).first;
    entries_->ordered.emplace_back(found->first, Value());
  }
  return entries_->ordered[found->second].second;
}

const Value* Dict::find(std::string_view name) const {
  if (!entries_) return nullptr;
  const auto found = entries_->positions.find(name);
  return found == entries_->positions.end() ? nullptr : &entries_->ordered[found->second].second;
}

const Value& Dict::at(std::string_view name) const {
  if (const Value* value = find(name)) return *value;
  constexpr size_t kNamesShown = 20;
  std::string names;
  for (size_t i = 0; i < std::min(size(), kNamesShown); ++i) {
    names += detail::concat(i == 0 ? "'" : ", '", begin()[i].first, "'");
  }
  detail::fail("Dict::at", "no entry is named '", name, "'; ",
               empty() ? "there are none" : "there are ", names,
               size() > kNamesShown ? ", ..." : "");
}

void Dict::erase(std::string_view name) {
  if (!contains(name)) return;
  const size_t position = entries_->positions.extract(std::string(name)).mapped();
  entries_->ordered.erase(entries_->ordered.begin() + static_cast<ptrdiff_t>(position));
  for (auto& entry : entries_->positions) entry.second -= entry.second > position ? 1 : 0;
}

void Dict::clear() { entries_.reset(); }
size_t Dict::size() const { return entries_ ? entries_->ordered.size() : 0; }
const Dict::Entry* Dict::begin() const { return entries_ ? entries_->ordered.data() : nullptr; }
const Dict::Entry* Dict::end() const { return begin() + size(); }

Value::Value(const at::Tensor& value) {
  if (value.defined()) data_ = std::make_shared<const at::Tensor>(value);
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

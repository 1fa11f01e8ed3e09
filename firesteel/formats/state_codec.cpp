#include "firesteel/formats/state_codec.h"

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

using Kind = Value::Kind;

// JSON holds only UTF-8, so any other key is written as its bytes in hexadecimal, after this.
constexpr std::string_view kKeyOfBytes = "$%";

std::string encoded_key(const std::string& name) {
  if (is_utf8(name)) return name.starts_with('$') ? '$' + name : name;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string key(kKeyOfBytes);
  for (const unsigned char byte : name) key += {kDigits[byte / 16], kDigits[byte % 16]};
  return key;
}

std::string decoded_key(const std::string& key) {
  if (!key.starts_with(kKeyOfBytes)) return key.starts_with('$') ? key.substr(1) : key;
  std::string name;
  for (size_t i = kKeyOfBytes.size(); i < key.size(); i += 2) {
    unsigned char byte = 0;
    if (i + 2 > key.size() || std::from_chars(&key[i], &key[i + 2], byte, 16).ptr != &key[i + 2]) {
      refuse("its state has the malformed key ", in_quotes(key));
    }
    name += static_cast<char>(byte);
  }
  return name;
}

size_t most_values_in(StateUse use) { return use == StateUse::file ? kMaxValues : SIZE_MAX; }

class StateEncoder {
 public:
  explicit StateEncoder(StateUse use) : use_(use) {}

  Dict dict(const Dict& entries, const std::string& path) {
    // A module's tensors go by their own names, as Python's load_state_dict expects them.
    const bool module = is_state_of("module", entries);
    Dict encoded;
    for (const auto& [name, item] : entries) {
      const bool unnamed = module && (name == "parameters" || name == "buffers");
      encoded[encoded_key(name)] = value(item, unnamed ? path : below(path, valid_utf8(name)));
    }
    return encoded;
  }

  Dict tensors;

 private:
  static std::string below(const std::string& path, const std::string& name) {
    return path.empty() ? name : path + '/' + name;
  }

  Value value(const Value& item, const std::string& path) {
    const NestingGuard guard;
    switch (item.kind()) {
      case Kind::real: {
        const auto number = item.as<double>();
        if (std::isfinite(number)) return item;
        return Dict{{"$real", std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf"}};
      }
      case Kind::string: {
        const auto& text = item.as<std::string>();
        if (is_utf8(text)) return item;
        const at::Tensor bytes = host_tensor({std::ssize(text)}, at::kByte);
        std::ranges::copy(text, bytes_of(bytes).begin());
        return Dict{{"$bytes", store(bytes, path)}};
      }
      case Kind::tensor:
        return tensor(item.as<at::Tensor>(), path);
      case Kind::list: {
        Value::List items;
        for (const Value& element : item.as<Value::List>()) {
          items.push_back(value(element, below(path, std::to_string(items.size()))));
        }
        return items;
      }
      case Kind::dict:
        return dict(item.as<Dict>(), path);
      default:
        return item;
    }
  }

  Value tensor(const at::Tensor& item, const std::string& path) {
    if (item.is_sparse()) {
      return Dict{{"$sparse", Dict{{"indices", tensor(item._indices(), path + "/indices")},
                                   {"values", tensor(item._values(), path + "/values")},
                                   {"shape", item.sizes().vec()},
                                   {"coalesced", item.is_coalesced()}}}};
    }
    if (item.is_complex() && dtype_name(item.scalar_type()).empty()) {
      return Dict{{"$complex", store(at::view_as_real(item.resolve_conj()), path)}};
    }
    return Dict{{"$tensor", store(item, path)}};
  }

  std::string store(const at::Tensor& item, const std::string& path) {
    const auto [known, added] = names_.emplace(identity_of(item), path);
    std::string& name = known->second;
    if (!added && use_ == StateUse::file) return name;
    name = path;
    for (int number = 2; tensors.contains(name) || name == "__metadata__"; ++number) {
      name = concat(path, '#', number);
    }
    tensors[name] = item;
    return name;
  }

  StateUse use_;
  std::map<TensorIdentity, std::string> names_;
};

class StateDecoder {
 public:
  explicit StateDecoder(const Dict& tensors) : tensors_(tensors) {}

  Dict dict(const Dict& entries) {
    Dict decoded;
    for (const auto& [name, item] : entries) {
      if (is_tag(name)) refuse("its state has ", in_quotes(name), " in a wrong place");
      decoded[decoded_key(name)] = value(item);
    }
    return decoded;
  }

 private:
  static bool is_tag(const std::string& name) {
    return name.starts_with('$') && !name.starts_with("$$") && !name.starts_with(kKeyOfBytes);
  }

  Value value(const Value& item) {
    if (item.kind() == Kind::list) {
      Value::List items;
      for (const Value& element : item.as<Value::List>()) items.push_back(value(element));
      return items;
    }
    if (item.kind() != Kind::dict) return item;
    const Dict& entries = item.as<Dict>();
    if (entries.size() != 1 || !is_tag(entries.begin()->first)) return dict(entries);
    return tagged(entries.begin()->first, entries.begin()->second);
  }

  Value tagged(const std::string& tag, const Value& content) {
    if (tag == "$sparse") return sparse(dict(content.as<Dict>(tag)));
    const auto& text = content.as<std::string>(in_quotes(tag));
    if (tag == "$real" && text == "nan") return std::numeric_limits<double>::quiet_NaN();
    if (tag == "$real" && text == "inf") return std::numeric_limits<double>::infinity();
    if (tag == "$real" && text == "-inf") return -std::numeric_limits<double>::infinity();
    if (tag != "$tensor" && tag != "$complex" && tag != "$bytes") {
      refuse("its state has the unknown value ", in_quotes(tag + ':' + text));
    }
    const Value* stored = tensors_.find(text);
    if (stored == nullptr) refuse("its state names the missing tensor ", in_quotes(text));
    if (tag == "$tensor") return *stored;
    if (tag == "$complex") return at::view_as_complex(stored->as<at::Tensor>());
    // A string is copied, so a small file could otherwise name one many times and fill the memory.
    if (std::exchange(strings_[text], true)) refuse("its state names ", in_quotes(text), " twice");
    const auto bytes = bytes_of(stored->as<at::Tensor>());
    return std::string(bytes.begin(), bytes.end());
  }

  static at::Tensor sparse(const Dict& parts) {
    const auto& indices = parts.get<at::Tensor>("indices");
    const auto& values = parts.get<at::Tensor>("values");
    const auto shape = parts.get<std::vector<int64_t>>("shape");
    const bool coalesced = parts.get<bool>("coalesced");
    checked_element_count(shape, "a sparse tensor");
    if (!indices.defined() || !values.defined() || indices.scalar_type() != at::kLong) {
      refuse("a sparse tensor lacks its indices or values");
    }
    at::_validate_sparse_coo_tensor_args(indices, values, shape, coalesced);
    return at::_sparse_coo_tensor_unsafe(indices, values, shape,
                                         values.options().layout(at::kSparse), coalesced);
  }

  const Dict& tensors_;
  std::map<std::string, bool> strings_;
};

}  // namespace

bool is_state_of(std::string_view kind, const Dict& state) {
  const Value* found = state.find("kind");
  return found != nullptr && found->kind() == Value::Kind::string &&
         found->as<std::string>() == kind;
}

EncodedState encode_state(const Dict& state, StateUse use) {
  StateEncoder encoder(use);
  std::string json = write_json(encoder.dict(state, ""), most_values_in(use));
  return {std::move(json), std::move(encoder.tensors)};
}

Dict decode_state(std::string_view json, const Dict& tensors, StateUse use) {
  try {
    return StateDecoder(tensors).dict(parse_json(json, most_values_in(use)).as<Dict>("its state"));
  } catch (const c10::Error& error) {
    refuse("its state has a malformed tensor: ", message_of(error));
  }
}

}  // namespace firesteel::detail

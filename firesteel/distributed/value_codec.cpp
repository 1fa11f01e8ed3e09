#include "firesteel/distributed/value_codec.h"

#include <ATen/ATen.h>

#include <bit>
#include <cstring>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/host_tensor.h"

namespace firesteel::detail {
namespace {

using Kind = Value::Kind;

// That of the widest element, a complex double.
constexpr int64_t kAlignment = 16;

/// A place in the bytes. With none, it only counts.
class Tape {
 public:
  explicit Tape(at::Tensor bytes = {}) : bytes_(std::move(bytes)) {}

  int64_t offset() const { return offset_; }

  void write(const Value& value) {
    const NestingGuard guard;
    write_number(static_cast<int64_t>(value.kind()));
    if (value.kind() == Kind::boolean) write_number(value.as<bool>() ? 1 : 0);
    if (value.kind() == Kind::integer) write_number(value.as<int64_t>());
    if (value.kind() == Kind::real) write_number(std::bit_cast<int64_t>(value.as<double>()));
    if (value.kind() == Kind::string) write_text(value.as<std::string>());
    if (value.kind() == Kind::tensor) write_tensor(value.as<at::Tensor>());
    if (value.kind() == Kind::list) {
      write_number(std::ssize(value.as<Value::List>()));
      for (const Value& item : value.as<Value::List>()) write(item);
    }
    if (value.kind() == Kind::dict) {
      write_number(std::ssize(value.as<Dict>()));
      for (const auto& [name, item] : value.as<Dict>()) {
        write_text(name);
        write(item);
      }
    }
  }

  Value read() {
    const auto kind = static_cast<Kind>(read_number());
    if (kind == Kind::boolean) return read_number() != 0;
    if (kind == Kind::integer) return read_number();
    if (kind == Kind::real) return std::bit_cast<double>(read_number());
    if (kind == Kind::string) return read_text();
    if (kind == Kind::tensor) return read_tensor();
    if (kind == Kind::list) {
      Value::List list;
      for (int64_t left = read_number(); left > 0; --left) list.push_back(read());
      return list;
    }
    if (kind == Kind::null) return {};
    Dict dict;
    for (int64_t left = read_number(); left > 0; --left) {
      const std::string name = read_text();
      dict[name] = read();
    }
    return dict;
  }

 private:
  char* take(int64_t size) {
    const int64_t begin = std::exchange(offset_, offset_ + size);
    if (!bytes_.defined()) return nullptr;
    if (size < 0 || offset_ > bytes_.numel()) fail("Distributed", "a rank sent a damaged value");
    return bytes_of(bytes_).data() + begin;
  }

  at::Tensor take_tensor(at::IntArrayRef shape, at::ScalarType type) {
    take(-offset_ & (kAlignment - 1));
    char* const place =
        take(c10::multiply_integers(shape) * static_cast<int64_t>(c10::elementSize(type)));
    if (place == nullptr) return {};
    // A storage of its own: a generator's `set_state` misreads a tensor that has an offset.
    return at::from_blob(place, shape, [keep = bytes_](void* /*place*/) {}, at::dtype(type));
  }

  void write_number(int64_t number) {
    if (char* place = take(sizeof number)) std::memcpy(place, &number, sizeof number);
  }

  void write_text(std::string_view text) {
    write_number(std::ssize(text));
    if (char* place = take(std::ssize(text))) text.copy(place, text.size());
  }

  void write_tensor(const at::Tensor& tensor) {
    if (tensor.layout() != at::kStrided) {
      fail("Distributed", "expected a dense tensor to send, got a ", tensor.layout(), " one");
    }
    write_number(static_cast<int64_t>(tensor.scalar_type()));
    write_number(tensor.dim());
    for (const int64_t size : tensor.sizes()) write_number(size);
    const at::Tensor place = take_tensor(tensor.sizes(), tensor.scalar_type());
    if (place.defined()) place.copy_(tensor.detach());
  }

  int64_t read_number() {
    int64_t number = 0;
    if (const char* place = take(sizeof number)) std::memcpy(&number, place, sizeof number);
    return number;
  }

  std::string read_text() {
    const int64_t size = read_number();
    const char* place = take(size);
    return place != nullptr ? std::string(place, size) : std::string();
  }

  at::Tensor read_tensor() {
    const auto type = static_cast<at::ScalarType>(read_number());
    std::vector<int64_t> shape;
    for (int64_t left = read_number(); left > 0; --left) shape.push_back(read_number());
    return take_tensor(shape, type);
  }

  at::Tensor bytes_;
  int64_t offset_ = 0;
};

}  // namespace

at::Tensor pack_value(const Value& value) {
  Tape measure;
  measure.write(value);
  at::Tensor bytes = at::zeros({measure.offset()}, at::kByte);
  Tape(bytes).write(value);
  return bytes;
}

Value unpack_value(const at::Tensor& bytes) { return Tape(bytes).read(); }

}  // namespace firesteel::detail

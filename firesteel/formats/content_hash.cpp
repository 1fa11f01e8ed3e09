#include "firesteel/formats/content_hash.h"

#include <algorithm>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"

namespace firesteel {
namespace {

// Each part begins with its kind and its length, so that no two sequences give the same bytes.
template <class Number>
void mark_part(detail::Checksum& checksum, char kind, Number number) {
  static_assert(sizeof(Number) == 8);
  checksum.add({&kind, 1});
  checksum.add({reinterpret_cast<const char*>(&number), sizeof(Number)});
}

}  // namespace

ContentHash::ContentHash() : checksum_(std::make_unique<detail::Checksum>()) {}

ContentHash::~ContentHash() = default;

ContentHash& ContentHash::add(const Value& value) {
  const detail::NestingGuard guard;
  switch (value.kind()) {
    case Value::Kind::null:
      mark_part(*checksum_, 'n', int64_t{0});
      break;
    case Value::Kind::boolean:
      mark_part(*checksum_, 'b', static_cast<int64_t>(value.as<bool>()));
      break;
    case Value::Kind::integer:
      mark_part(*checksum_, 'i', value.as<int64_t>());
      break;
    case Value::Kind::real:
      mark_part(*checksum_, 'r', value.as<double>());
      break;
    case Value::Kind::string:
      mark_part(*checksum_, 's', value.as<std::string>().size());
      checksum_->add(value.as<std::string>());
      break;
    case Value::Kind::tensor: {
      const at::Tensor tensor =
          value.as<at::Tensor>().detach().cpu().resolve_conj().resolve_neg().contiguous();
      mark_part(*checksum_, 't', tensor.dim());
      add(std::string(c10::toString(tensor.scalar_type()))).add(tensor.sizes().vec());
      const std::span<const char> bytes = detail::bytes_of(tensor);
      checksum_->add({bytes.data(), bytes.size()});
      break;
    }
    case Value::Kind::list:
      mark_part(*checksum_, 'l', value.as<Value::List>().size());
      for (const Value& item : value.as<Value::List>()) add(item);
      break;
    case Value::Kind::dict:
      mark_part(*checksum_, 'd', value.as<Dict>().size());
      for (const auto& [name, item] : value.as<Dict>()) add(name).add(item);
      break;
  }
  return *this;
}

ContentHash& ContentHash::add_file(const std::filesystem::path& path) {
  detail::reading(path, [&] {
    const detail::InputFile file(path);
    mark_part(*checksum_, 'f', file.size());
    for (uint64_t offset = 0; offset < file.size(); offset += detail::kChunkBytes) {
      checksum_->add(file.read(offset, std::min(detail::kChunkBytes, file.size() - offset)));
    }
  });
  return *this;
}

std::string ContentHash::text() const { return checksum_->digits(); }

}  // namespace firesteel

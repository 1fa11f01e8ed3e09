#include "firesteel/checkpoint/file/frozen_references.h"

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

at::ScalarType type_named(const std::string& name) {
  for (int i = 0; i < static_cast<int>(at::ScalarType::NumOptions) && !name.empty(); ++i) {
    if (const auto type = static_cast<at::ScalarType>(i); dtype_name(type) == name) return type;
  }
  refuse("a frozen tensor has the dtype ", in_quotes(name), ", which LibTorch lacks");
}

}  // namespace

std::string content_key(const std::string& checksum, at::ScalarType type, at::IntArrayRef shape) {
  std::string key = concat(checksum, '-', dtype_name(type));
  for (const int64_t size : shape) key += concat('-', size);
  return key;
}

std::string content_key(const at::Tensor& tensor) {
  const bool is_plain =
      tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
  const at::Tensor host = is_plain ? tensor : host_copy(tensor);
  Checksum checksum;
  checksum.add({static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
  return content_key(checksum.digits(), tensor.scalar_type(), tensor.sizes());
}

bool is_frozen_file(std::string_view file) {
  const std::string folder = concat(kFrozenFolder, '/');
  if (!file.starts_with(folder)) return false;
  file.remove_prefix(folder.size());
  return file.find_first_not_of("0123456789abcdef") == Checksum::kDigits &&
         file.substr(Checksum::kDigits) == ".safetensors";
}

std::string write_references(const FrozenReferences& references) {
  Dict entries;
  for (const auto& [name, reference] : references) {
    entries[name] = Dict{{"file", reference.file},
                         {"tensor", reference.key},
                         {"dtype", std::string(dtype_name(reference.type))},
                         {"shape", reference.shape}};
  }
  return write_json(std::move(entries));
}

FrozenReferences parse_references(std::string_view json) {
  FrozenReferences references;
  const Value entries = parse_json(json);
  for (const auto& [name, entry] : entries.as<Dict>("its list of frozen tensors")) {
    const Dict& fields = entry.as<Dict>(in_quotes(name));
    const FrozenReference& reference = references[name] = {
        fields.get<std::string>("file"), fields.get<std::string>("tensor"),
        type_named(fields.get<std::string>("dtype")), fields.get<std::vector<int64_t>>("shape")};
    checked_element_count(reference.shape, name);
    if (!is_frozen_file(reference.file)) {
      refuse("expected the name of a file in ", kFrozenFolder, "/, got ",
             in_quotes(reference.file));
    }
  }
  return references;
}

}  // namespace firesteel::detail

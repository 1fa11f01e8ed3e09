#include "firesteel/checkpoint/torch_file.h"

#include "firesteel/checkpoint/torch_pickle.h"
#include "firesteel/checkpoint/zip.h"
#include "firesteel/core/host_tensor.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kZipStart = "PK\x03\x04";
constexpr std::string_view kOldMagicNumber = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

class TorchArchive {
 public:
  explicit TorchArchive(const InputFile& file) : file_(file), members_(read_zip_directory(file)) {
    if (members_.empty()) refuse("it is an empty zip file");
    const std::string& first = members_.begin()->first;
    folder_ = first.substr(0, first.find('/') + 1);
  }

  Value read() const {
    if (has("constants.pkl")) {
      refuse("it is a TorchScript archive, which holds code; save a plain state_dict instead");
    }
    if (has("byteorder") && text("byteorder") != "little") refuse("it is not little-endian");
    const std::string pickle = text("data.pkl");
    return interpret_torch_pickle(
        parse_pickle(pickle),
        [this](const std::string& key, at::ScalarType type, int64_t elements) {
          const std::string name = "data/" + key;
          if (member(name).size != elements * c10::elementSize(type)) {
            refuse(in_quotes(name), " has ", member(name).size, " bytes, and its pickle expects ",
                   elements * c10::elementSize(type));
          }
          at::Tensor storage = host_tensor({elements}, type);
          read_zip_member(file_, name, member(name), bytes_of(storage).data());
          normalize_bools(storage);
          return storage;
        });
  }

 private:
  bool has(const std::string& name) const { return members_.contains(folder_ + name); }

  const ZipMember& member(const std::string& name) const {
    if (!has(name)) refuse("it is a zip file without the ", in_quotes(name), " of torch.save");
    const ZipMember& found = members_.at(folder_ + name);
    if (found.compressed) refuse(in_quotes(name), " is compressed, which torch.save never does");
    return found;
  }

  std::string text(const std::string& name) const {
    const ZipMember& found = member(name);
    if (found.size > kMaxHeaderBytes) {
      refuse(in_quotes(name), " has ", found.size, " bytes; the limit is ", kMaxHeaderBytes);
    }
    std::string bytes(found.size, '\0');
    read_zip_member(file_, name, found, bytes.data());
    return bytes;
  }

  const InputFile& file_;
  std::map<std::string, ZipMember> members_;
  std::string folder_;
};

// Five pickles: a magic number, a version, the system, the object and the storages' keys. Then each
// storage, after its number of elements.
Value read_old_torch_file(const InputFile& file) {
  const std::string start = file.read(0, std::min(file.size(), kMaxHeaderBytes));
  uint64_t offset = 0;
  const auto next_pickle = [&] {
    Pickle pickle = parse_pickle(std::string_view(start).substr(offset));
    offset += pickle.size;
    return pickle;
  };
  for (int skipped = 0; skipped < 3; ++skipped) next_pickle();

  std::map<std::string, at::Tensor> unread;
  uint64_t claimed = 0;
  const StorageMaker make = [&](const std::string& key, at::ScalarType type, int64_t elements) {
    claimed += elements * c10::elementSize(type);
    file.require(offset, claimed);
    return unread[key] = host_tensor({elements}, type);
  };
  Value object = interpret_torch_pickle(next_pickle(), make);
  const Value keys = interpret_torch_pickle(next_pickle(), make);
  for (const auto& key : keys.as<std::vector<std::string>>("its storages")) {
    const auto found = unread.extract(key);
    if (!found) refuse("no tensor uses the storage ", in_quotes(key));
    const at::Tensor& storage = found.mapped();
    if (number_at<int64_t>(file.read(offset, sizeof(int64_t)), 0) != storage.numel()) {
      refuse("the storage ", in_quotes(key), " does not have the size that its pickle gives");
    }
    offset += sizeof(int64_t);
    file.read_into(bytes_of(storage).data(), offset, storage.nbytes());
    offset += storage.nbytes();
    normalize_bools(storage);
  }
  if (!unread.empty()) refuse("the storage ", in_quotes(unread.begin()->first), " is missing");
  return object;
}

}  // namespace

bool is_torch_file(std::string_view start) {
  return start.starts_with(kZipStart) ||
         (start.starts_with('\x80') && start.find(kOldMagicNumber) != std::string_view::npos);
}

Dict read_torch_file(const InputFile& file) {
  const bool zip = file.read(0, kZipStart.size()) == kZipStart;
  const Value object = zip ? TorchArchive(file).read() : read_old_torch_file(file);
  return object.as<Dict>("what it holds");
}

}  // namespace firesteel::detail

#include "firesteel/formats/torch/torch_file.h"

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/torch/torch_pickle.h"
#include "firesteel/formats/zip.h"
#include "firesteel/io/memory.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kOldMagicNumber = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kOldMagicText = "L119547037146038801333356L\n";

// Gives each storage its memory, which `read(key, bytes)` fills.
template <class Read>
void load_storages(TorchStorages& storages, const Read& read) {
  uint64_t bytes = 0;
  for (const auto& entry : storages) bytes += entry.second.nbytes();
  require_memory(bytes);
  for (auto& [key, storage] : storages) {
    storage = host_tensor(storage.sizes(), storage.scalar_type());
    read(key, bytes_of(storage));
    normalize_bools(storage);
  }
}

class TorchArchive {
 public:
  explicit TorchArchive(const InputFile& file)
      : file_(file), members_(read_zip_directory(file)), folder_(find_folder()) {}

  Dict read(Contents contents) const {
    if (has("byteorder") && text("byteorder") != "little") refuse("it is not little-endian");
    const std::string bytes = text("data.pkl");
    const Pickle pickle = parse_pickle(bytes);
    TorchStorages storages = storages_of(pickle);
    if (storages.empty() && has("constants/0")) {
      refuse(
          "it is a frozen TorchScript module, whose weights are constants with no names; save "
          "the module before torch.jit.freeze");
    }
    for (const auto& [key, storage] : storages) {
      if (const ZipMember& found = member("data/" + key); found.size != storage.nbytes()) {
        refuse(in_quotes(found.name), " has ", found.size, " bytes, and its pickle expects ",
               storage.nbytes());
      }
    }
    if (contents == Contents::values) {
      load_storages(storages, [&](const std::string& key, std::span<char> target) {
        ZipReader(file_, member("data/" + key)).read_into(target.data(), target.size());
      });
    }
    return interpret_torch_pickle(pickle, storages);
  }

 private:
  // The writer names it after the file, which may have been renamed since.
  std::string find_folder() const {
    std::vector<std::string> names;
    for (const auto& [name, found] : members_) {
      std::string folder = name.substr(0, name.find('/') + 1);
      if (name == folder + "data.pkl") return folder;
      if (name.ends_with(".npy")) refuse("it is an .npz archive; read it with read_npz");
      names.push_back(name);
    }
    refuse("it is a zip file without the 'data.pkl' of torch.save",
           names.empty() ? "" : "; it holds ", quoted_list(names));
  }

  bool has(const std::string& name) const { return members_.contains(folder_ + name); }

  const ZipMember& member(const std::string& name) const {
    if (!has(name)) refuse("it lacks the member ", in_quotes(folder_ + name));
    return members_.at(folder_ + name);
  }

  std::string text(const std::string& name) const {
    const ZipMember& found = member(name);
    if (found.size > kMaxHeaderBytes) {
      refuse(in_quotes(name), " has ", found.size, " bytes; the limit is ", kMaxHeaderBytes);
    }
    std::string bytes(found.size, '\0');
    ZipReader(file_, found).read_into(bytes.data(), bytes.size());
    return bytes;
  }

  const InputFile& file_;
  ZipDirectory members_;
  std::string folder_;
};

// Five pickles: a magic number, a version, the system, the object and the storages' keys. Then each
// storage, after its number of elements. `start` is the start of the file.
Dict read_row_of_pickles(const InputFile& file, std::string_view start, Contents contents) {
  uint64_t offset = 0;
  const auto next_pickle = [&] {
    Pickle pickle = parse_pickle(start.substr(offset));
    offset += pickle.size;
    return pickle;
  };
  for (int skipped = 0; skipped < 3; ++skipped) next_pickle();
  const Pickle object = next_pickle();
  const Pickle keys = next_pickle();

  TorchStorages storages = storages_of(object);
  std::map<std::string_view, uint64_t> offsets;
  for (const uint32_t item : keys[keys.root].items) {
    const std::string_view key = keys[item].text;
    const auto found = storages.find(key);
    if (found == storages.end()) refuse("no tensor uses the storage ", in_quotes(key));
    if (number_at<int64_t>(file.read(offset, sizeof(int64_t)), 0) != found->second.numel()) {
      refuse("the storage ", in_quotes(key), " does not have the size that its pickle gives");
    }
    offsets[key] = offset += sizeof(int64_t);
    file.require(offset, found->second.nbytes());
    offset += found->second.nbytes();
  }
  for (const auto& [key, storage] : storages) {
    if (!offsets.contains(key)) refuse("the storage ", in_quotes(key), " is missing");
  }
  if (contents == Contents::values) {
    load_storages(storages, [&](const std::string& key, std::span<char> target) {
      file.read_into(target.data(), offsets.at(key), target.size());
    });
  }
  return interpret_torch_pickle(object, storages);
}

// Nothing says where the pickles end, so more and more of the file is tried.
Dict read_old_torch_file(const InputFile& file, Contents contents) {
  for (uint64_t size = kMaxHeaderBytes / 1000;; size *= 10) {
    try {
      return read_row_of_pickles(file, file.read(0, std::min(size, file.size())), contents);
    } catch (const PickleCutShort&) {
      if (size >= file.size()) throw;
      if (size >= kMaxHeaderBytes) refuse("its pickles exceed the limit of ", size, " bytes");
    }
  }
}

}  // namespace

bool is_torch_file(std::string_view start) {
  return is_zip(start) || start.starts_with(kOldMagicText) ||
         (start.starts_with('\x80') && start.find(kOldMagicNumber) != std::string_view::npos);
}

Dict read_torch_file(const InputFile& file, Contents contents) {
  return is_zip(file.read(0, 4)) ? TorchArchive(file).read(contents)
                                 : read_old_torch_file(file, contents);
}

}  // namespace firesteel::detail

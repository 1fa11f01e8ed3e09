#include "firesteel/formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/zip.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/memory.h"

namespace firesteel {
namespace {

using detail::in_quotes;
using detail::refuse;
using NumpyType = std::pair<std::string_view, at::ScalarType>;

constexpr uint64_t kMaxNpyHeaderBytes = 65535;
constexpr auto kNumpyTypes = std::to_array<NumpyType>({{"b1", at::kBool},
                                                       {"u1", at::kByte},
                                                       {"u2", at::kUInt16},
                                                       {"u4", at::kUInt32},
                                                       {"u8", at::kUInt64},
                                                       {"i1", at::kChar},
                                                       {"i2", at::kShort},
                                                       {"i4", at::kInt},
                                                       {"i8", at::kLong},
                                                       {"f2", at::kHalf},
                                                       {"f4", at::kFloat},
                                                       {"f8", at::kDouble},
                                                       {"c8", at::kComplexFloat},
                                                       {"c16", at::kComplexDouble}});

// A Python literal, as in {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class NpyHeader {
 public:
  explicit NpyHeader(std::string text) : text_(std::move(text)) {
    std::erase_if(text_, [](char c) { return c == ' ' || c == '\n' || c == '\t'; });
    std::ranges::replace(text_, '"', '\'');
  }

  std::string_view descr() const {
    if (after("descr").starts_with('[')) {
      refuse("it is an array of records; save each field as an array of its own");
    }
    return between("descr", '\'', '\'');
  }

  bool fortran_order() const {
    const std::string_view value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) wrong("fortran_order");
    return value.starts_with("True");
  }

  std::vector<int64_t> shape() const {
    std::vector<int64_t> sizes;
    for (std::string_view rest = between("shape", '(', ')'); !rest.empty();) {
      const auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), sizes.emplace_back());
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // From Python 2.
      if (error != std::errc() || (!rest.empty() && rest[0] != ',')) wrong("shape");
      if (!rest.empty()) rest.remove_prefix(1);
    }
    return sizes;
  }

 private:
  [[noreturn]] static void wrong(const std::string& key) {
    refuse("its header has no valid '", key, "'");
  }

  std::string_view after(const std::string& key) const {
    const std::string label = '\'' + key + "':";
    const size_t place = text_.find(label);
    if (place == std::string::npos) wrong(key);
    return std::string_view(text_).substr(place + label.size());
  }

  std::string_view between(const std::string& key, char open, char close) const {
    const std::string_view rest = after(key);
    const size_t end = rest.find(close, 1);
    if (!rest.starts_with(open) || end == std::string_view::npos) wrong(key);
    return rest.substr(1, end - 1);
  }

  std::string text_;
};

at::ScalarType numpy_type(std::string_view descr) {
  if (descr.starts_with("|O")) refuse("it holds Python objects, and no code is run from a file");
  const bool ordered = descr.find_first_of("<>|=") == 0;
  const auto* known =
      std::ranges::find(kNumpyTypes, descr.substr(ordered ? 1 : 0), &NumpyType::first);
  if (known == kNumpyTypes.end())
    refuse("it has the dtype ", in_quotes(descr), ", which LibTorch lacks");
  return known->second;
}

void swap_bytes(const at::Tensor& tensor) {
  const auto width = c10::elementSize(c10::toRealValueType(tensor.scalar_type()));
  const auto bytes = detail::bytes_of(tensor);
  for (size_t at = 0; at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
}

// `read_next(target, count)` gives the `size` bytes of an .npy file in order.
template <class ReadNext>
at::Tensor read_array(uint64_t size, const ReadNext& read_next) {
  const auto require = [&](uint64_t count) {
    if (count > size)
      refuse("it is cut short: ", count, " more bytes are expected, and it has ", size);
    size -= count;
  };
  const auto next = [&](uint64_t count) {
    require(count);
    std::string bytes(count, '\0');
    read_next(bytes.data(), count);
    return bytes;
  };
  const std::string start = next(std::min<uint64_t>(size, 8));
  if (detail::is_zip(start)) refuse("it is an .npz archive; read it with read_npz");
  if (!start.starts_with("\x93NUMPY")) refuse("it is not an .npy file");
  const int version = detail::number_at<uint8_t>(start, 6);
  if (version < 1 || version > 3)
    refuse("it has version ", version, " of the format; 1 to 3 are known");
  const uint64_t length = version == 1 ? detail::number_at<uint16_t>(next(2), 0)
                                       : detail::number_at<uint32_t>(next(4), 0);
  if (length > kMaxNpyHeaderBytes) {
    refuse("its header claims ", length, " bytes; the limit is ", kMaxNpyHeaderBytes);
  }
  const NpyHeader header(next(length));
  const at::ScalarType type = numpy_type(header.descr());
  std::vector<int64_t> shape = header.shape();
  const uint64_t bytes = detail::checked_element_count(shape, "the array") * c10::elementSize(type);
  require(bytes);
  if (size > 0) refuse("it has ", size, " bytes after its array");
  detail::require_memory(bytes);

  if (header.fortran_order()) std::ranges::reverse(shape);
  at::Tensor array = detail::host_tensor(shape, type);
  read_next(detail::bytes_of(array).data(), bytes);
  if (header.descr().starts_with('>')) swap_bytes(array);
  detail::normalize_bools(array);
  if (!header.fortran_order()) return array;
  std::vector<int64_t> axes(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = static_cast<int64_t>(axes.size() - 1 - i);
  return array.permute(axes).contiguous();
}

// The members of `names`, or all in the order that they were saved, each with its array's name.
std::vector<std::pair<std::string, const detail::ZipMember*>> npz_members(
    const detail::ZipDirectory& directory, const std::vector<std::string>& names) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<std::pair<std::string, const detail::ZipMember*>> members;
  std::vector<std::string> known;
  for (const auto& [file_name, member] : directory) {
    if (file_name.ends_with(kSuffix)) {
      known.push_back(file_name.substr(0, file_name.size() - kSuffix.size()));
      members.emplace_back(known.back(), &member);
    } else if (names.empty() && !file_name.ends_with('/')) {
      refuse("expected only .npy files in it, got ", in_quotes(file_name));
    }
  }
  std::ranges::sort(members, {}, [](const auto& entry) { return entry.second->header_offset; });
  if (!names.empty()) members.clear();
  for (const std::string& name : names) {
    const auto found = directory.find(std::string(name).append(kSuffix));
    if (found == directory.end()) {
      refuse("it has no array ", in_quotes(name), known.empty() ? "" : "; it has ",
             detail::quoted_list(known));
    }
    members.emplace_back(name, &found->second);
  }
  return members;
}

Dict read_npz_file(const detail::InputFile& file, const std::vector<std::string>& names) {
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 6));
  if (start == "\x93NUMPY") refuse("it is one array; read it with read_npy");
  if (!detail::is_zip(start)) refuse("it is not an .npz file");
  const detail::ZipDirectory directory = detail::read_zip_directory(file);
  const auto members = npz_members(directory, names);
  uint64_t bytes = 0;
  for (const auto& entry : members) bytes += entry.second->size;
  detail::require_memory(bytes);
  Dict arrays;
  for (const auto& [name, member] : members) {
    try {
      detail::ZipReader reader(file, *member);
      arrays[name] =
          read_array(member->size, std::bind_front(&detail::ZipReader::read_into, &reader));
    } catch (const Error& error) {
      refuse("at ", in_quotes(name), ", ", error.what(),
             members.size() > 1 ? "; to read the others, pass their names" : "");
    }
  }
  return arrays;
}

}  // namespace

at::Tensor read_npy(const std::filesystem::path& path) {
  return detail::reading(path, [&] {
    const detail::InputFile file(path);
    uint64_t offset = 0;
    const auto read_next = [&](char* target, uint64_t count) {
      file.read_into(target, std::exchange(offset, offset + count), count);
    };
    return detail::within_memory([&] { return read_array(file.size(), read_next); });
  });
}

Dict read_npz(const std::filesystem::path& path, const std::vector<std::string>& names) {
  return detail::reading(path, [&] {
    return detail::within_memory([&] { return read_npz_file(detail::InputFile(path), names); });
  });
}

}  // namespace firesteel

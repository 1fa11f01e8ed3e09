#include "firesteel/data/readers/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "firesteel/core/host_tensor.h"
#include "firesteel/core/input_file.h"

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

at::Tensor read_npy_file(const detail::InputFile& file) {
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 12));
  if (start.starts_with("PK")) refuse("it is an .npz archive; unzip it, and read the .npy files");
  if (!start.starts_with("\x93NUMPY")) refuse("it is not an .npy file");
  const int version = detail::number_at<uint8_t>(start, 6);
  if (version < 1 || version > 3)
    refuse("it has version ", version, " of the format; 1 to 3 are known");
  const uint64_t length =
      version == 1 ? detail::number_at<uint16_t>(start, 8) : detail::number_at<uint32_t>(start, 8);
  if (length > kMaxNpyHeaderBytes) {
    refuse("its header claims ", length, " bytes; the limit is ", kMaxNpyHeaderBytes);
  }
  const uint64_t offset = (version == 1 ? 10 : 12) + length;
  const NpyHeader header(file.read(offset - length, length));
  const at::ScalarType type = numpy_type(header.descr());
  std::vector<int64_t> shape = header.shape();
  const uint64_t bytes = detail::checked_element_count(shape, "the array") * c10::elementSize(type);
  file.require(offset, bytes);
  if (const uint64_t rest = file.size() - offset - bytes; rest > 0) {
    refuse("it has ", rest, " bytes after its array");
  }

  if (header.fortran_order()) std::ranges::reverse(shape);
  at::Tensor array = detail::host_tensor(shape, type);
  file.read_into(detail::bytes_of(array).data(), offset, bytes);
  if (header.descr().starts_with('>')) swap_bytes(array);
  detail::normalize_bools(array);
  if (!header.fortran_order()) return array;
  std::vector<int64_t> axes(shape.size());
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = static_cast<int64_t>(axes.size() - 1 - i);
  return array.permute(axes).contiguous();
}

}  // namespace

at::Tensor read_npy(const std::filesystem::path& path) {
  return detail::reading(path, [&] { return read_npy_file(detail::InputFile(path)); });
}

}  // namespace firesteel

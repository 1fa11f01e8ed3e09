#include "firesteel/formats/pt2/pt2_archive.h"

#include <ATen/ops/empty.h>

#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

constexpr std::string_view kWantedFile = "expected a file of torch.export.save, got ";

std::string kind_of_other_zip(const ZipDirectory& members) {
  const auto has = [&](std::string_view end) {
    return std::ranges::any_of(members, [&](const auto& one) { return one.first.ends_with(end); });
  };
  if (has("/constants.pkl"))
    return "TorchScript; load it with torch::jit::load, or export the model";
  if (has("/data.pkl")) return "one of torch.save, which holds no graph; export the model";
  if (has("serialized_exported_program.json"))
    return "one of PyTorch 2.7 or earlier; export the model again with 2.9 or later";
  return "another zip file";
}

}  // namespace

Pt2Archive::Pt2Archive(const std::filesystem::path& path) : file_(path) {
  if (!is_zip(file_.read(0, std::min<uint64_t>(4, file_.size()))))
    refuse(kWantedFile, file_.size() == 0 ? "an empty file" : "something that is not a zip file");
  members_ = read_zip_directory(file_);
  constexpr std::string_view kMark = "archive_format";
  for (const auto& [name, member] : members_) {
    const size_t start = name.find('/') + 1;
    if (std::string_view(name).substr(start) == kMark) root_ = name.substr(0, start);
  }
  if (!has(std::string(kMark)) || text(std::string(kMark)) != "pt2")
    refuse(kWantedFile, kind_of_other_zip(members_));
  if (const std::string version = text("archive_version"); version != "0")
    refuse("its archive has the version ", in_quotes(version), ", and only '0' is known");
  if (has("byteorder") && text("byteorder") != "little")
    refuse("its numbers are not little-endian");
}

std::vector<std::string> Pt2Archive::names(const std::string& start, std::string_view end) const {
  const std::string prefix = root_ + start;
  std::vector<std::string> found;
  for (auto one = members_.lower_bound(prefix);
       one != members_.end() && one->first.starts_with(prefix); ++one) {
    const std::string_view rest = std::string_view(one->first).substr(prefix.size());
    if (rest.size() > end.size() && rest.ends_with(end))
      found.emplace_back(rest.substr(0, rest.size() - end.size()));
  }
  return found;
}

const ZipMember& Pt2Archive::member(const std::string& name) const {
  const auto found = members_.find(root_ + name);
  if (found == members_.end()) refuse("it has no member ", in_quotes(name));
  return found->second;
}

std::string Pt2Archive::start(const std::string& name, uint64_t count) const {
  const ZipMember& found = member(name);
  std::string text(std::min(count, found.size), '\0');
  ZipReader(file_, found).read_into(text.data(), text.size());
  return text;
}

std::string Pt2Archive::text(const std::string& name) const {
  if (const uint64_t size = member(name).size; size > kMaxHeaderBytes)
    refuse(in_quotes(name), " has ", size, " bytes; the limit is ", kMaxHeaderBytes);
  return start(name, kMaxHeaderBytes);
}

Value Pt2Archive::json(const std::string& name) const { return parse_json(text(name)); }

at::Tensor Pt2Archive::bytes(const std::string& name) const {
  const ZipMember& found = member(name);
  at::Tensor bytes = at::empty({static_cast<int64_t>(found.size)}, at::kByte);
  ZipReader(file_, found).read_into(static_cast<char*>(bytes.data_ptr()), found.size);
  return bytes;
}

}  // namespace firesteel::detail::pt2

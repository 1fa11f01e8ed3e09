#include "firesteel/formats/pt2/pt2_weights.h"

#include <ATen/ops/empty.h>
#include <c10/util/safe_numerics.h>

#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

// An expanded weight may stand for this many more bytes than the file has of it.
constexpr uint64_t kMostExpandedBytes = uint64_t{1} << 30;

struct StoredView {
  int64_t offset;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  at::ScalarType dtype;
  bool requires_grad;

  auto operator<=>(const StoredView&) const = default;
};

int64_t fixed_size(const Value& size) {
  const Tagged number(size);
  if (number.tag != "as_int" || number.value.as<int64_t>("a size") < 0)
    refuse("it has a size, a stride or an offset that is not a fixed number of at least 0");
  return number.value.as<int64_t>();
}

StoredView stored_view(const Dict& meta) {
  if (meta.get<int64_t>("layout") != kStridedLayout) refuse("it is sparse, and not a dense tensor");
  StoredView view{.offset = fixed_size(meta.at("storage_offset")),
                  .dtype = dtype_of(meta.at("dtype")),
                  .requires_grad = meta.get<bool>("requires_grad")};
  for (const Value& size : list_at(meta, "sizes")) view.sizes.push_back(fixed_size(size));
  for (const Value& stride : list_at(meta, "strides")) view.strides.push_back(fixed_size(stride));
  if (view.sizes.size() != view.strides.size() || view.sizes.size() > kMaxDimensions) {
    refuse("it has ", view.sizes.size(), " sizes and ", view.strides.size(), " strides; the limit",
           " is ", kMaxDimensions, " of each");
  }
  if (view.requires_grad && !isFloatingType(view.dtype) && !isComplexType(view.dtype))
    refuse("it requires a gradient, but its dtype is ", view.dtype);
  return view;
}

// The byte after the last that the view sees, or 0 if it is empty.
uint64_t end_of(const StoredView& view, uint64_t stored) {
  const uint64_t width = c10::elementSize(view.dtype);
  uint64_t bytes = width;
  auto last = static_cast<uint64_t>(view.offset);
  bool overflows = false;
  for (size_t i = 0; i < view.sizes.size(); ++i) {
    const auto size = static_cast<uint64_t>(std::max<int64_t>(view.sizes[i], 1));
    uint64_t span = 0;
    overflows |= c10::mul_overflows(bytes, size, &bytes) ||
                 c10::mul_overflows(size - 1, static_cast<uint64_t>(view.strides[i]), &span) ||
                 c10::add_overflows(last, span, &last);
  }
  const bool is_empty = std::ranges::find(view.sizes, 0) != view.sizes.end();
  if (is_empty && !overflows && bytes <= kMostExpandedBytes) return 0;
  if (stored == 0) {
    refuse("it has no values, as when a model is exported on the meta device or with fake tensors;",
           " export it with real weights");
  }
  if (overflows || last >= stored / width || bytes > stored + kMostExpandedBytes)
    refuse("its shape is ", c10::IntArrayRef(view.sizes), ", but the file has ", stored,
           " bytes of it");
  return (last + 1) * width;
}

// The entries that get the tensor of each view.
using NamesOfViews = std::map<StoredView, std::vector<NamedWeights::value_type*>>;
using ViewsOfMembers = std::map<std::string, NamesOfViews>;

template <class Read>
auto reading_weight(const std::string& name, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    refuse("the weight ", in_quotes(name), ": ", error.what());
  }
}

// Views that overlap keep sharing their memory, as they did in Python. Any other gets its own.
void add_views(const at::Tensor& bytes, const NamesOfViews& views) {
  struct Extent {
    uint64_t start;
    uint64_t end;
    const NamesOfViews::value_type* entry;
  };
  std::vector<Extent> extents;
  for (const auto& entry : views) {
    const StoredView& view = entry.first;
    const uint64_t end =
        reading_weight(entry.second[0]->first, [&] { return end_of(view, bytes.nbytes()); });
    extents.push_back({end == 0 ? 0 : view.offset * c10::elementSize(view.dtype), end, &entry});
  }
  std::ranges::sort(extents, {}, [](const Extent& one) { return std::pair(one.start, one.end); });

  uint64_t reached = 0;
  for (size_t i = 0; i < extents.size(); ++i) {
    const auto& [start, end, entry] = extents[i];
    const auto& [view, names] = *entry;
    at::Tensor tensor = at::empty(end == 0 ? view.sizes : std::vector<int64_t>{0}, view.dtype);
    if (end != 0) tensor.set_(bytes.storage(), view.offset, view.sizes, view.strides);
    const bool overlaps = start < reached || (i + 1 < extents.size() && extents[i + 1].start < end);
    if (!overlaps && tensor.is_non_overlapping_and_dense() && tensor.nbytes() < bytes.nbytes())
      tensor = tensor.clone();
    reached = std::max(reached, end);
    tensor.set_requires_grad(view.requires_grad);
    for (NamedWeights::value_type* named : names) named->second = tensor;
  }
}

void list_folder(const Pt2Archive& archive, const std::string& folder, const std::string& index,
                 NamedWeights& weights, ViewsOfMembers& members) {
  if (!archive.has(folder + index)) {
    refuse("it has no member ", in_quotes(folder + index), ". PyTorch 2.8 and earlier pickled all",
           " weights; export the model again with 2.9 or later");
  }
  const Value json = archive.json(folder + index);
  for (const auto& entry : object_at(json.as<Dict>(), "config")) {
    reading_weight(entry.first, [&] {
      const Dict& payload = entry.second.as<Dict>();
      if (payload.get<bool>("use_pickle")) {
        refuse("it is a pickled Python object, such as a tensor subclass or a custom class, and ",
               "reading it would run code; make it a plain tensor before the export");
      }
      members[folder + text_at(payload, "path_name")]
             [stored_view(object_at(payload, "tensor_meta"))]
                 .push_back(&*weights.try_emplace(entry.first).first);
    });
  }
}

}  // namespace

std::vector<NamedWeights> read_weights(const Pt2Archive& archive,
                                       const std::vector<std::string>& programs) {
  std::vector<NamedWeights> weights(programs.size());
  ViewsOfMembers members;
  for (size_t i = 0; i < programs.size(); ++i) {
    list_folder(archive, "data/constants/", programs[i] + "_constants_config.json", weights[i],
                members);
    list_folder(archive, "data/weights/", programs[i] + "_weights_config.json", weights[i],
                members);
  }
  for (const auto& [member, views] : members) add_views(archive.bytes(member), views);
  return weights;
}

}  // namespace firesteel::detail::pt2

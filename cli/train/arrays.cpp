// Data that is tensors in memory.

#include "cli/train/data.h"
#include "cli/train/objective.h"

namespace firesteel::cli::train {
namespace {

using Types = std::map<std::string, c10::ScalarType>;

// The first row in which `found` has a true.
int64_t first_row(const at::Tensor& found) {
  return found.reshape({found.size(0), -1}).any(1).to(at::kByte).argmax().item<int64_t>();
}

// Reals may be rounded, and nothing else may change. Bytes stay, and are widened batch by batch.
at::Tensor cast_safely(const at::Tensor& array, c10::ScalarType type, const std::string& name,
                       const std::string& source) {
  const c10::ScalarType own = array.scalar_type();
  if (own == type) return array;
  if (own == at::kByte && type != at::kBool && type != at::kChar) return array;
  if (array.is_complex() && !c10::isComplexType(type)) {
    reject("expected ", type, " for '", name, "' in ", source, ", got ", own);
  }
  const at::Tensor cast = array.to(type);
  const bool may_round = (array.is_floating_point() || array.is_complex()) &&
                         (cast.is_floating_point() || cast.is_complex());
  const c10::ScalarType wide = array.is_floating_point() ? at::kDouble : at::kLong;
  const at::Tensor changed =
      may_round ? cast.isinf().ne(array.isinf()) : cast.to(wide).ne(array.to(wide));
  if (changed.any().item<bool>()) {
    const at::Tensor value = array.to(at::kDouble).masked_select(changed)[0];
    reject("expected values that fit the type ", type, " for '", name, "', and sample ",
           first_row(changed) + 1, " of ", source, " has ", value.item<double>());
  }
  return cast;
}

void check_sizes(const at::Tensor& array, const ExportedTensor& input, const std::string& source) {
  bool fits = array.dim() == std::ssize(input.sizes);
  for (int64_t i = 1; fits && i < array.dim(); ++i) fits = allows(input.sizes[i], array.size(i));
  if (!fits) {
    reject("the model takes ", described(input), ", and ", source, " has ", array.sizes(),
           "; a size that may vary needs torch.export.Dim.DYNAMIC in the export's dynamic_shapes");
  }
}

// The arrays that a batch needs, with their final shapes, and the types that it gives them.
std::pair<Dict, Types> fit_arrays(const Flags& flags, const Model& model, const Dict& given,
                                  const std::string& source) {
  Dict arrays;
  Types types;
  const auto take = [&](const std::string& name) -> const at::Tensor& {
    const Value* const found = given.find(name);
    if (found == nullptr || found->kind() != Value::Kind::tensor) {
      std::vector<std::string> names;
      for (const auto& entry : given) names.push_back(entry.first);
      reject("expected an array '", name, "' in ", source, ", which has ", listed(names));
    }
    const auto& array = found->as<at::Tensor>();
    if (array.dim() == 0 || array.numel() == 0) {
      reject("expected samples in '", name, "' of ", source, ", got the shape ", array.sizes());
    }
    if (!arrays.empty()) {
      const auto& [other, first] = *arrays.begin();
      if (const int64_t rows = first.as<at::Tensor>().size(0); array.size(0) != rows) {
        reject("expected a row for each sample in all arrays of ", source, ", but '", other,
               "' has ", rows, " and '", name, "' has ", array.size(0));
      }
    }
    return array;
  };
  for (const ExportedTensor& input : model.inputs) {
    at::Tensor array = take(input.name);
    if (model.labels && input.name == model.labels->name) array = shaped_as(array, input);
    check_sizes(array, input, source);
    types[input.name] = input.dtype;
    arrays[input.name] = cast_safely(array, input.dtype, input.name, source);
  }
  if (!flags.loss.empty() && !arrays.contains(kTarget)) {
    const at::Tensor& target = take(kTarget);
    types[kTarget] = target_type(flags, model, target.sizes());
    arrays[kTarget] = cast_safely(target, types[kTarget], kTarget, source);
  }
  return {arrays, types};
}

Dict rows_of(const Dict& arrays, const Types& types, const at::Tensor& rows) {
  Dict batch;
  for (const auto& [name, array] : arrays) {
    batch[name] = array.as<at::Tensor>().index_select(0, rows).to(types.at(name));
  }
  return batch;
}

// Whole numbers may be indices or classes, a target has a range, and a real may be NaN.
std::vector<Trial> trials_of(const Dict& arrays, const Types& types, const std::string& source) {
  const auto sample = [&](int64_t row) { return rows_of(arrays, types, at::tensor({row})); };
  std::vector<Trial> trials{{c10::str("the first sample of ", source), sample(0)}};
  for (const auto& entry : arrays) {
    const std::string& name = entry.first;
    const auto& array = entry.second.as<at::Tensor>();
    const auto add = [&](const at::Tensor& found, const std::string& what, bool is_odd = false) {
      const int64_t row = first_row(found);
      trials.push_back({c10::str("sample ", row + 1, " of ", source, ", which has ", what),
                        sample(row), "", is_odd});
    };
    if (array.is_complex() || array.scalar_type() == at::kBool) continue;
    if (array.is_floating_point() && !array.sum().isfinite().item<bool>() &&
        !array.isfinite().all().item<bool>()) {
      add(array.isfinite().logical_not(), c10::str("NaN or infinity in '", name, "'"), true);
    } else if (name == kTarget || c10::isIntegralType(types.at(name), /*includeBool=*/false)) {
      const at::Tensor most = array.max();
      add(array.eq(most), c10::str("the largest '", name, "', ", most.item<double>()));
      if (array.scalar_type() == at::kByte) continue;
      const at::Tensor least = array.masked_fill(array.eq(kIgnoredLabel), 0).min();
      if (least.item<double>() >= 0) continue;
      add(array.eq(least), c10::str("the smallest '", name, "', ", least.item<double>()));
    }
  }
  return trials;
}

Split split_of(const Dict& arrays, const Types& types, const std::string& name) {
  const int64_t samples = arrays.begin()->second.as<at::Tensor>().size(0);
  const auto batches = [=](const DataLoaderOptions& options) {
    const auto gather = [=](const std::vector<int64_t>& rows) {
      return rows_of(arrays, types, at::tensor(rows));
    };
    return DataLoader<Dict>(Dataset(samples, [](int64_t row) { return row; }), gather, options);
  };
  return {name, samples, ContentHash().add(arrays).text(), batches};
}

}  // namespace

Data data_of_tensors(const Flags& flags, const Model& model, const Dict& training,
                     const std::optional<Dict>& validation) {
  const auto [arrays, types] = fit_arrays(flags, model, training, flags.data);
  Data data;
  if (flags.validation_fraction > 0) {
    const auto rows = split_rows(flags, arrays.begin()->second.as<at::Tensor>().size(0));
    data.training = split_of(rows_of(arrays, types, rows[0]), types, flags.data);
    data.validation = split_of(rows_of(arrays, types, rows[1]), types, held_out_name(flags));
  } else {
    data.training = split_of(arrays, types, flags.data);
  }
  data.training.trials = trials_of(arrays, types, flags.data);
  if (validation) {
    const auto [others, other_types] = fit_arrays(flags, model, *validation, flags.validation);
    data.validation = split_of(others, other_types, flags.validation);
    data.validation->trials = trials_of(others, other_types, flags.validation);
  }
  return data;
}

Data read_arrays(const Flags& flags, const Model& model) {
  std::vector<std::string> names = model.module->input_names();
  if (!flags.loss.empty() && !among(kTarget, names)) names.emplace_back(kTarget);
  const auto read = [&](const std::filesystem::path& path) {
    const bool is_npz = path.extension().string().size() == std::string_view(".npz").size();
    return is_npz ? read_npz(path, names) : load_weights(path);
  };
  const Dict training = read(flags.data);
  return data_of_tensors(
      flags, model, training,
      flags.validation.empty() ? std::nullopt : std::optional(read(flags.validation)));
}

}  // namespace firesteel::cli::train

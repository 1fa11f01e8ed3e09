// Data that is a folder of images.

#include <cmath>

#include "cli/train/data.h"
#include "cli/train/objective.h"

namespace firesteel::cli::train {
namespace {

bool is_channel_count(const ExportedTensor::Size& size) {
  return size.is_fixed() && (size.min == 1 || size.min == 3 || size.min == 4);
}

// How an image becomes the model's input.
struct ImageRecipe {
  at::Tensor apply(at::Tensor image, Random* random) const {
    const bool crops = random != nullptr && among("crop", flags.augment);
    const double enlarged = crops ? 8.0 / 7 : 1;
    double down = enlarged * static_cast<double>(size.height) / static_cast<double>(image.size(1));
    double across = enlarged * static_cast<double>(size.width) / static_cast<double>(image.size(2));
    if (flags.resize == "crop") down = across = std::max(down, across);
    // The ends of a long strip are cut off first, since it could grow past all memory.
    const auto kept = [&](int64_t own, int64_t wanted, double scale) {
      return std::min<int64_t>(own, std::llround(4 * static_cast<double>(wanted) / scale) + 1);
    };
    image = transforms::center_crop(
        image, {kept(image.size(1), size.height, down), kept(image.size(2), size.width, across)});
    const auto scaled = [](int64_t own, double scale, int64_t least) {
      return std::max(least, static_cast<int64_t>(static_cast<double>(own) * scale + 1e-6));
    };
    image = transforms::resize(image, {scaled(image.size(1), down, size.height),
                                       scaled(image.size(2), across, size.width)});
    image = crops ? transforms::random_crop(image, size, *random)
                  : transforms::center_crop(image, size);
    if (random != nullptr && among("flip", flags.augment)) {
      image = transforms::random_horizontal_flip(image, *random);
    }
    if (random != nullptr && among("vertical_flip", flags.augment)) {
      image = transforms::random_vertical_flip(image, *random);
    }
    image = input.dtype == at::kByte ? transforms::to_float(image).mul(255).round()
                                     : transforms::normalize(image, flags.mean, flags.deviation);
    return (is_channels_last ? image.permute({1, 2, 0}) : image).to(input.dtype);
  }

  ExportedTensor input;
  ImageFlags flags;
  bool is_channels_last = false;
  int64_t channels = 0;
  transforms::Size size{};
};

void choose_normalization(ImageRecipe& recipe) {
  ImageFlags& flags = recipe.flags;
  if (recipe.input.dtype == at::kByte) {
    if (flags.mean.empty() && flags.deviation.empty()) return;
    reject("--mean and --std need a model that takes reals, and this one takes bytes");
  }
  const bool is_color = recipe.channels == 3;
  if (flags.mean.empty()) flags.mean = is_color ? std::vector{.485, .456, .406} : std::vector{0.};
  if (flags.deviation.empty()) {
    flags.deviation = is_color ? std::vector{.229, .224, .225} : std::vector{1.};
  }
  for (const std::vector<double>& numbers : {flags.mean, flags.deviation}) {
    if (numbers.size() != 1 && std::ssize(numbers) != recipe.channels) {
      reject("expected 1 or ", recipe.channels, " numbers in --mean and --std, got ",
             numbers.size());
    }
  }
}

ImageRecipe recipe_for(const Flags& flags, const Model& model) {
  const std::vector<ExportedTensor> inputs = model.features();
  if (inputs.size() != 1 || inputs[0].sizes.size() != 4 ||
      !(is_channel_count(inputs[0].sizes[1]) || is_channel_count(inputs[0].sizes[3])) ||
      !(c10::isFloatingType(inputs[0].dtype) || inputs[0].dtype == at::kByte)) {
    reject("a folder is read as images, for a model that takes reals or bytes of the shape [batch,",
           " 1 or 3 or 4 channels, height, width], and this one takes ", described(inputs),
           "; a folder of text needs --tokenizer");
  }
  ImageRecipe recipe{inputs[0], flags.images, !is_channel_count(inputs[0].sizes[1])};
  recipe.channels = recipe.input.sizes[recipe.is_channels_last ? 3 : 1].min;
  choose_normalization(recipe);
  return recipe;
}

transforms::Size size_for(const ImageRecipe& recipe, const at::Tensor& first) {
  constexpr int64_t kUsualSide = 224;
  const std::vector<int64_t>& asked = recipe.flags.size;
  if (asked.size() > 2) reject("expected 1 or 2 numbers in --image-size, got ", asked.size());
  const bool is_small = std::max(first.size(1), first.size(2)) <= kUsualSide;
  const auto side = [&](int which) {
    const ExportedTensor::Size& size =
        recipe.input.sizes[which + (recipe.is_channels_last ? 1 : 2)];
    if (asked.empty()) {
      const int64_t usual = is_small ? first.size(which + 1) : kUsualSide;
      return std::max(size.min, std::min(usual, size.max.value_or(usual)));
    }
    const int64_t wanted = which == 0 ? asked.front() : asked.back();
    if (!allows(size, wanted)) {
      reject("--image-size ", wanted, " does not fit the model's ", described(recipe.input),
             "; export it from images of that size");
    }
    return wanted;
  };
  return {side(0), side(1)};
}

// Of all names and sizes, and of the content of about a gigabyte of files from all over the folder.
std::string hash_of(const ImageFolder& folder, const at::Tensor& rows) {
  const std::span<const int64_t> chosen(rows.const_data_ptr<int64_t>(), rows.numel());
  ContentHash hash;
  uint64_t bytes = 0;
  for (const int64_t row : chosen) {
    const uint64_t size = std::filesystem::file_size(folder.paths[row]);
    hash.add(folder.paths[row].filename().string()).add(size).add(folder.labels[row]);
    bytes += size;
  }
  for (size_t i = 0; i < chosen.size(); i += 1 + (bytes >> 30)) {
    hash.add_file(folder.paths[chosen[i]]);
  }
  return hash.text();
}

Split split_of(const Flags& flags, const Model& model, const ImageRecipe& recipe,
               const ImageFolder& folder, const at::Tensor& rows, const std::string& name,
               bool augments) {
  std::optional<c10::ScalarType> type;
  if (!flags.loss.empty()) type = target_type(flags, model, {rows.numel()});
  const Dataset<Dict> samples =
      folder.dataset.subset(rows).map([recipe, augments, type, labels = model.labels](
                                          torch::data::Example<> sample, Random& random) {
        Dict named{{recipe.input.name,
                    recipe.apply(std::move(sample.data), augments ? &random : nullptr)}};
        if (type) named[kTarget] = sample.target.to(*type);
        if (labels) {
          named[labels->name] = shaped_as(sample.target.unsqueeze(0), *labels)[0].to(labels->dtype);
        }
        return named;
      });
  const auto batches = [samples, workers = flags.images.workers](DataLoaderOptions options) {
    options.workers = workers;
    return DataLoader<Dict>(samples, options);
  };
  const int64_t last = at::tensor(folder.labels).index_select(0, rows).argmax().item<int64_t>();
  const int64_t row = rows[last].item<int64_t>();
  const Trial trial{
      c10::str(folder.paths[row].string(), ", whose class is number ", folder.labels[row]),
      DefaultCollate()(std::vector{samples.get(last)})};
  return {name, rows.numel(), hash_of(folder, rows), batches, {trial}};
}

// A folder that has `train` and one of the usual others is not a folder of two classes.
std::pair<std::string, std::string> folders_of(const Flags& flags) {
  const std::filesystem::path root = flags.data;
  for (const char* const other : {"val", "valid", "validation", "test"}) {
    if (!is_directory(root / "train") || !is_directory(root / other)) continue;
    const bool is_chosen = !flags.validation.empty() || flags.validation_fraction > 0 ||
                           other == std::string_view("test");
    return {root / "train", is_chosen ? flags.validation : (root / other).string()};
  }
  return {flags.data, flags.validation};
}

}  // namespace

Data read_images(const Flags& flags, const Model& model) {
  ImageRecipe recipe = recipe_for(flags, model);
  const auto [training, validation] = folders_of(flags);
  ImageOptions options{.mode = static_cast<ImageMode>(recipe.channels)};
  const ImageFolder folder = read_image_folder(training, options);
  recipe.size = size_for(recipe, folder.dataset.get(0).data);

  Data data;
  if (!flags.loss.empty() || model.labels) {
    if (folder.classes.size() < 2) {
      reject("expected a folder for each class in ", training, ", and at least two, got ",
             listed(folder.classes));
    }
    if (!flags.loss.empty() && wants_numbers(flags, model)) {
      reject("a folder of images has classes, and --loss ", flags.loss, " needs numbers; give",
             " --loss cross_entropy");
    }
    options.classes = data.classes = folder.classes;
  }
  std::vector<at::Tensor> rows{at::arange(folder.dataset.size())};
  if (flags.validation_fraction > 0) {
    rows = split_rows(flags, folder.dataset.size());
    data.validation = split_of(flags, model, recipe, folder, rows[1], held_out_name(flags), false);
  } else if (!validation.empty()) {
    const ImageFolder other = read_image_folder(validation, options);
    data.validation =
        split_of(flags, model, recipe, other, at::arange(other.dataset.size()), validation, false);
  }
  data.training = split_of(flags, model, recipe, folder, rows[0], training, true);
  data.description = {{"channels", recipe.channels}, {"height", recipe.size.height},
                      {"width", recipe.size.width},  {"resize", recipe.flags.resize},
                      {"mean", recipe.flags.mean},   {"std", recipe.flags.deviation}};
  return data;
}

}  // namespace firesteel::cli::train

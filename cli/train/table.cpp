// Data that is a CSV file.

#include <cmath>

#include "cli/train/data.h"
#include "cli/train/objective.h"

namespace firesteel::cli::train {
namespace {

// Missing values are read as NaN, so that none can become a target.
CsvOptions csv_options(const Flags& all) {
  const TableFlags& flags = all.table;
  CsvOptions options{.categorical = flags.categorical,
                     .merge_similar_labels = flags.merge_similar_labels,
                     .missing_marks = flags.missing_marks,
                     .dtype = at::kDouble,
                     .header = flags.header,
                     .skip_lines = flags.skip_lines,
                     .skip_last_lines = flags.skip_last_lines,
                     .keep_empty_rows = flags.keep_empty_rows,
                     .encoding = all.encoding};
  if (flags.missing) options.missing = std::nan("");
  if (!flags.delimiter.empty())
    options.delimiter = flags.delimiter == "tab" ? '\t' : flags.delimiter[0];
  if (!flags.decimal.empty()) options.decimal = flags.decimal[0];
  return options;
}

std::vector<std::string> target_columns(const TableFlags& flags, const Table& table) {
  if (!flags.target.empty()) return flags.target;
  for (const char* const name : {"target", "label", "labels", "Target", "Label"}) {
    if (among(name, table.names)) return {name};
  }
  return {table.names.back()};
}

// pandas and R write them in a first column with no name.
bool has_row_names(const Table& table) {
  return table.names.size() > 2 && among(table.names[0], {"0", "unnamed 0", "Unnamed: 0"}) &&
         !(table.names[0] == "0" && table.names[1] == "1");
}

// Which columns go where, as the training file and the model decide it.
class ColumnPlan {
 public:
  ColumnPlan(const Flags& flags, const Model& model, const Table& table)
      : flags_(flags), model_(model), categories_(table.categories) {
    if (!flags.loss.empty() || model.labels) targets = target_columns(flags.table, table);
    table.columns(targets);
    columns = flags.table.columns.empty() ? table.names : flags.table.columns;
    if (flags.table.columns.empty() && has_row_names(table)) columns.erase(columns.begin());
    std::erase_if(columns, [&](const std::string& name) { return among(name, targets); });
    for (const std::string& name : targets) {
      if (categories_.contains(name) && wants_numbers(flags, model)) {
        reject("the model predicts numbers, and the column '", name, "' of ", flags.data,
               " has labels; name the right one with --target, or give --loss cross_entropy");
      }
    }
    const std::vector<ExportedTensor> inputs = model.features();
    rest_ = columns;
    for (const ExportedTensor& input : inputs) {
      const bool is_column = input.sizes.size() == 1 || input.sizes[1].max == 1;
      if (is_column && std::erase(rest_, input.name) > 0) {
        own_.push_back(input);
      } else if (wide_) {
        reject("a table fills one input with all its columns, and others with the column of their",
               " name; the model takes ", described(inputs), ", and ", flags.data, " has ",
               listed(columns));
      } else {
        wide_ = input;
      }
    }
    if (wide_) choose_encoding();
  }

  Dict tensors_of(const Table& table, const std::string& source) const {
    const auto filled = [&](const at::Tensor& values) {
      return flags_.table.missing ? values.masked_fill(values.isnan(), *flags_.table.missing)
                                  : values;
    };
    Dict tensors;
    for (const ExportedTensor& input : own_) {
      tensors[input.name] = shaped_as(filled(table.column(input.name)), input);
    }
    if (wide_) tensors[wide_->name] = shaped_as(filled(wide_values(table)), *wide_);
    if (targets.empty()) return tensors;
    const at::Tensor target = table.columns(targets);
    if (const at::Tensor gaps = target.isnan().any(1); gaps.any().item<bool>()) {
      reject("sample ", gaps.nonzero()[0].item<int64_t>() + 1, " of ", source,
             " has no target, and --missing stands only for inputs");
    }
    if (model_.labels) tensors[model_.labels->name] = target.squeeze(1);
    if (!flags_.loss.empty()) tensors[kTarget] = target.squeeze(1);
    return tensors;
  }

  std::vector<std::string> columns, targets;
  bool is_one_hot = false;

 private:
  void choose_encoding() {
    int64_t spread = 0;
    for (const std::string& name : rest_) {
      spread += categories_.contains(name) ? std::ssize(categories_.at(name)) : 1;
    }
    const auto& sizes = wide_->sizes;
    const auto takes = [&](int64_t width) {
      return width > 0 &&
             (sizes.size() == 1 ? width == 1 : sizes.size() == 2 && allows(sizes[1], width));
    };
    if (takes(std::ssize(rest_))) return;
    is_one_hot = takes(spread);
    if (is_one_hot) return;
    reject(
        "the model takes ", described(*wide_), ", and ", flags_.data, " has ", rest_.size(),
        " columns for it, ", listed(rest_),
        spread == std::ssize(rest_) ? "" : c10::str(", or ", spread, " with their labels one-hot"),
        "; choose them with --columns and --target");
  }

  at::Tensor wide_values(const Table& table) const {
    at::Tensor values = table.columns(rest_);
    if (!is_one_hot) return values;
    std::vector<at::Tensor> parts = values.split(1, 1);
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto labels = categories_.find(rest_[i]);
      if (labels == categories_.end()) continue;
      parts[i] = parts[i].eq(at::arange(std::ssize(labels->second))).to(at::kDouble);
    }
    return at::cat(parts, 1);
  }

  const Flags& flags_;
  const Model& model_;
  std::map<std::string, std::vector<std::string>> categories_;
  std::vector<ExportedTensor> own_;     // The inputs that have a column of their name.
  std::optional<ExportedTensor> wide_;  // The one that takes the rest.
  std::vector<std::string> rest_;
};

}  // namespace

Data read_table(const Flags& flags, const Model& model) {
  CsvOptions options = csv_options(flags);
  options.find_categorical = true;
  if (!flags.table.columns.empty() && (!flags.loss.empty() || model.labels)) {
    if (flags.table.target.empty()) reject("--columns needs --target too");
    options.columns = flags.table.target;
  }
  for (const std::string& name : flags.table.columns) {
    if (!among(name, options.columns)) options.columns.push_back(name);
  }
  Table table = read_csv(flags.data, options);
  const ColumnPlan plan(flags, model, table);
  std::erase_if(table.categories, [&](const auto& entry) {
    return !among(entry.first, plan.columns) && !among(entry.first, plan.targets);
  });
  if (!plan.targets.empty()) {
    say("predicting ", listed(plan.targets), " from ", listed(plan.columns));
  }

  std::optional<Dict> validation;
  if (!flags.validation.empty()) {
    options = csv_options(flags);
    options.categorical.clear();
    options.columns = plan.columns;
    options.columns.insert(options.columns.end(), plan.targets.begin(), plan.targets.end());
    options.categories = table.categories;
    validation = plan.tensors_of(read_csv(flags.validation, options), flags.validation);
  }
  Data data = data_of_tensors(flags, model, plan.tensors_of(table, flags.data), validation);

  Dict categories;
  for (const auto& [name, labels] : table.categories) {
    if (plan.targets == std::vector{name}) {
      data.classes = labels;
    } else {
      categories[name] = labels;
    }
  }
  for (Trial& trial : data.training.trials) {
    if (!data.classes.empty() || plan.targets.size() != 1 || wants_numbers(flags, model)) break;
    trial.advice =
        c10::str("if the targets are only names of classes, give --categorical ", plan.targets[0]);
  }
  data.description = {{"columns", plan.columns},
                      {"target", plan.targets},
                      {"categories", categories},
                      {"one_hot", plan.is_one_hot}};
  if (flags.table.missing) data.description["missing"] = *flags.table.missing;
  return data;
}

}  // namespace firesteel::cli::train

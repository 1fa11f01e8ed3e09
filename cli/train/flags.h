#pragma once

// The flags of `firesteel train`. Their help, in flags.cpp, says what each means.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace firesteel::cli::train {

inline constexpr const char* kTableFlags = "CSV";
inline constexpr const char* kImageFlags = "Images";
inline constexpr const char* kTextFlags = "Text";

struct TableFlags {
  std::vector<std::string> target, columns, categorical, missing_marks;
  std::optional<double> missing;
  std::string delimiter, decimal;
  std::optional<bool> header, merge_similar_labels, keep_empty_rows;
  std::optional<int64_t> skip_lines, skip_last_lines;
};

struct ImageFlags {
  std::vector<int64_t> size;
  std::string resize = "crop";
  std::vector<double> mean, deviation;
  std::vector<std::string> augment;
  int64_t workers = 4;
};

struct TextFlags {
  std::string tokenizer, task, long_samples, separator, chat_template;
  std::string unit = "file";
  std::optional<int64_t> max_length, max_target_length, decoder_start_id, eos_id, pad_id, mask_id;
  std::vector<std::string> fields, classes;
  bool pack = false, group_by_length = false, as_chat = false, skip_unlabeled = false;
};

struct Flags {
  std::string model, data, validation, out, loss, output, program;
  double validation_fraction = 0;
  std::string encoding = "UTF-8";
  std::string device = "auto";
  std::string amp = "off";
  int64_t epochs = 3;
  int64_t accumulate = 1;
  uint64_t seed = 0;
  std::optional<int64_t> batch_size;
  bool no_shuffle = false, drop_last = false, no_capture = false, deterministic = false;
  bool differentiate_functions = false;

  std::string optimizer = "adamw";
  std::string schedule = "cosine";
  std::optional<double> lr, weight_decay, clip;
  double momentum = 0.9;
  double warmup = 0.05;
  double label_smoothing = 0;
  std::vector<std::string> freeze, train_only, checkpoint_activations;

  std::string monitor = "loss";
  std::string keep = "best";
  std::optional<int64_t> patience, validate_every, checkpoint_every;
  int64_t log_every = 50;
  std::string mlflow, base_model;
  bool timeline = false, no_onnx = false;

  TableFlags table;
  ImageFlags images;
  TextFlags text;
  /// For each group of flags, one of them that the command line has.
  std::map<std::string, std::string> given;
};

/// Trains, and returns the exit status.
int run(const Flags& flags);

}  // namespace firesteel::cli::train

#include "cli/train/messages.h"

namespace firesteel::cli::train {

std::string with_flags(std::string message) {
  for (std::string name : {"as_chat",
                           "categorical",
                           "chat_template",
                           "classes",
                           "columns",
                           "decimal",
                           "decoder_start_id",
                           "delimiter",
                           "encoding",
                           "eos_id",
                           "fields",
                           "header",
                           "keep_empty_rows",
                           "long_samples",
                           "mask_id",
                           "max_length",
                           "max_target_length",
                           "merge_similar_labels",
                           "missing_marks",
                           "missing",
                           "pack",
                           "pad_id",
                           "separator",
                           "skip_last_lines",
                           "skip_lines",
                           "skip_unlabeled",
                           "task",
                           "unit"}) {
    const std::string option = " ." + name;
    std::ranges::replace(name, '_', '-');
    for (size_t at = 0; (at = message.find(option, at)) != std::string::npos; ++at) {
      const bool has_value = message.compare(at + option.size(), 3, " = ") == 0;
      message.replace(at, option.size() + (has_value ? 2 : 0), " --" + name);
    }
  }
  return message;
}

}  // namespace firesteel::cli::train

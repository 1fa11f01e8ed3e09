#include "firesteel/formats/text/record_files.h"

#include <algorithm>
#include <set>

#include "firesteel/core/text.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

using FilePaths = std::vector<std::filesystem::path>;

bool is_about_the_data(const std::filesystem::path& file) {
  const std::string stem = lower_case(file.stem().string());
  return stem == "readme" || stem == "license" || stem == "licence";
}

// `seen` keeps a link to a folder from being followed in a circle.
void collect_files(const std::filesystem::path& folder, std::set<std::filesystem::path>& seen,
                   FilePaths& files) {
  if (!seen.insert(std::filesystem::canonical(folder)).second) return;
  FilePaths entries(std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(entries);
  for (const std::filesystem::path& entry : entries) {
    const std::string name = entry.filename().string();
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir") continue;
    if (std::filesystem::is_directory(entry)) {
      collect_files(entry, seen, files);
    } else if (!is_about_the_data(entry)) {
      files.push_back(entry);
    }
  }
}

}  // namespace

// A compressed file counts as what it holds, so that it is refused and not passed over.
RecordFormat record_format_by_name(const std::filesystem::path& file) {
  const std::string ending = lower_case(file.extension().string());
  if (ending == ".gz" || ending == ".zst" || ending == ".xz" || ending == ".bz2") {
    return record_format_by_name(file.stem());
  }
  if (ending == ".jsonl" || ending == ".ndjson" || ending == ".json") return RecordFormat::json;
  if (ending == ".txt" || ending == ".text" || ending == ".md") return RecordFormat::text;
  return RecordFormat::automatic;
}

FilePaths record_files_in(const std::filesystem::path& folder, RecordFormat format) {
  FilePaths files;
  try {
    std::set<std::filesystem::path> seen;
    collect_files(folder, seen, files);
  } catch (const std::filesystem::filesystem_error& error) {
    refuse(error.path1().string(), ": ", error.code().message());
  }
  FilePaths json;
  FilePaths text;
  for (const std::filesystem::path& file : files) {
    const RecordFormat named = record_format_by_name(file);
    if (named == RecordFormat::json) json.push_back(file);
    if (named == RecordFormat::text) text.push_back(file);
  }
  if (format == RecordFormat::automatic && !json.empty() && !text.empty()) {
    refuse("it has both JSON, such as ", json[0].string(), ", and plain text, such as ",
           text[0].string(), "; name one file, or choose with .format");
  }
  if (format == RecordFormat::json || (format == RecordFormat::automatic && text.empty())) {
    files = std::move(json);
  } else if (format == RecordFormat::automatic) {
    files = std::move(text);
  } else {
    std::erase_if(files, [](const std::filesystem::path& file) {
      return record_format_by_name(file) == RecordFormat::json;
    });
  }
  if (files.empty()) {
    refuse("expected a folder with files that end in ",
           format == RecordFormat::text   ? ".txt"
           : format == RecordFormat::json ? ".jsonl, .ndjson or .json"
                                          : ".jsonl, .ndjson, .json, .txt, .text or .md",
           ", got none");
  }
  return files;
}

}  // namespace firesteel::detail

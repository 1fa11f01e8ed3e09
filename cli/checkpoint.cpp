#include <CLI/CLI.hpp>
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/table.h"
#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/checkpoint/saver.h"
#include "firesteel/core/text.h"

namespace firesteel::cli {
namespace {

using Document = nlohmann::ordered_json;
using Path = std::filesystem::path;

Document document_of(const Value& value) {
  Document document;
  switch (value.kind()) {
    case Value::Kind::boolean:
      return value.as<bool>();
    case Value::Kind::integer:
      return value.as<int64_t>();
    case Value::Kind::real:
      return value.as<double>();
    case Value::Kind::string:
      return value.as<std::string>();
    case Value::Kind::list:
      for (const Value& item : value.as<Value::List>()) document.push_back(document_of(item));
      return document;
    case Value::Kind::dict:
      for (const auto& [name, item] : value.as<Dict>()) document[name] = document_of(item);
      return document;
    default:
      return document;
  }
}

// Names come from files, so they need not be UTF-8.
std::string dumped(const Document& document, int indent = -1) {
  return document.dump(indent, ' ', false, Document::error_handler_t::replace);
}

std::string cell_of(const Document& object, const std::string& key) {
  if (!object.contains(key) || object[key].is_null()) return "-";
  return detail::printable(object[key].is_string() ? object[key].get<std::string>()
                                                   : dumped(object[key]));
}

std::string time_cell(const Document& info) {
  if (!info.contains("time") || !info["time"].is_number()) return "-";
  const auto seconds = static_cast<std::time_t>(std::clamp(info["time"].get<double>(), 0.0, 1e11));
  std::tm local{};
  return detail::concat(std::put_time(localtime_r(&seconds, &local), "%F %T"));
}

Document size_of_file(const Path& path) {
  std::error_code error;
  const auto bytes = std::filesystem::file_size(path, error);
  return error ? Document() : Document(bytes);
}

Document list_folder(const Path& folder) {
  Document checkpoints = Document::array();
  for (const auto& [name, info, error] : list_checkpoints(folder)) {
    checkpoints.push_back({{"name", name},
                           {"bytes", size_of_file(folder / name)},
                           {"info", document_of(info)},
                           {"error", error.empty() ? Document() : Document(error)}});
  }
  return {{"checkpoints", checkpoints}};
}

void print_list(const Document& document) {
  Table rows{{"NAME", "BYTES", "ITERATION", "EPOCH", "SCORE", "SAVED"}};
  for (const Document& item : document["checkpoints"]) {
    const Document& info = item["info"];
    rows.push_back({cell_of(item, "name"), cell_of(item, "bytes"), cell_of(info, "iteration"),
                    cell_of(info, "epoch"), cell_of(info, "score"),
                    item["error"].is_null() ? time_cell(info) : cell_of(item, "error")});
  }
  print_table(rows);
}

// Empty for any other file: weights, or a damaged checkpoint, of which load_weights gives the
// cause.
std::optional<CheckpointSummary> try_to_inspect(const Path& path) {
  try {
    return inspect_checkpoint(path);
  } catch (const FileError&) {
    return std::nullopt;
  }
}

Path newest_in(const Path& folder) {
  Path newest = folder;
  for (const StoredCheckpoint& stored : list_checkpoints(folder)) {
    if (stored.error.empty()) newest = folder / stored.name;
  }
  return newest;
}

Document show_file(const Path& given) {
  const Path path = std::filesystem::is_directory(given) ? newest_in(given) : given;
  const CheckpointSummary summary = inspect_weights(path);
  const bool checkpoint = summary.format != 0;
  Document tensors = Document::array();
  for (const auto& [name, type, shape, bytes, file] : summary.tensors) {
    tensors.push_back(
        {{"name", name}, {"dtype", c10::toString(type)}, {"shape", shape}, {"bytes", bytes}});
    if (!file.empty()) tensors.back()["file"] = file;
  }
  return {{"path", path.string()},
          {"format", checkpoint ? Document(summary.format) : Document()},
          {"bytes", size_of_file(path)},
          {"info", document_of(summary.info)},
          {"tensors", tensors},
          {"state", checkpoint ? Document::parse(summary.state_json) : Document()}};
}

void print_file(const Document& document) {
  Table facts;
  for (const char* key : {"path", "format", "bytes"})
    facts.push_back({key, cell_of(document, key)});
  const Document& info = document["info"];
  for (const auto& item : info.items()) {
    facts.push_back(
        {item.key(), item.key() == "time" ? time_cell(info) : cell_of(info, item.key())});
  }
  if (document["state"].contains("tracked")) {
    Document names = Document::array();
    for (const auto& item : document["state"]["tracked"].items()) names.push_back(item.key());
    facts.push_back({"tracked", dumped(names)});
  }
  print_table(facts);
  Table rows{{"TENSOR", "DTYPE", "SHAPE", "BYTES"}};
  const bool has_frozen = std::any_of(document["tensors"].begin(), document["tensors"].end(),
                                      [](const Document& one) { return one.contains("file"); });
  if (has_frozen) rows.back().emplace_back("FILE");
  for (const Document& tensor : document["tensors"]) {
    rows.push_back({cell_of(tensor, "name"), cell_of(tensor, "dtype"), cell_of(tensor, "shape"),
                    cell_of(tensor, "bytes")});
    if (has_frozen) rows.back().push_back(cell_of(tensor, "file"));
  }
  std::cout << '\n';
  print_table(rows);
}

Document verify_file(const Path& path) {
  Document result{{"path", path.string()}, {"checkpoint", false}, {"error", nullptr}};
  try {
    if (try_to_inspect(path)) {
      result["checkpoint"] = true;
      verify_checkpoint(path);
    } else {
      load_weights(path);
    }
  } catch (const Error& error) {
    result["error"] = error.what();
  }
  return result;
}

Document verify_files(const Path& path) {
  Document files = Document::array();
  if (std::filesystem::is_directory(path)) {
    for (const auto& stored : list_checkpoints(path))
      files.push_back(verify_file(path / stored.name));
    if (files.empty()) detail::fail(path.string(), "it holds no .safetensors file");
  } else {
    files.push_back(verify_file(path));
  }
  const auto sound = [](const Document& file) { return file["error"].is_null(); };
  return {{"ok", std::all_of(files.begin(), files.end(), sound)}, {"files", files}};
}

void print_verdicts(const Document& document) {
  for (const Document& file : document["files"]) {
    if (file["error"].is_null()) {
      std::cout << "ok      " << cell_of(file, "path")
                << (file["checkpoint"] ? "\n" : " (plain weights: it can be read)\n");
    } else {
      std::cout << "FAILED  " << cell_of(file, "error") << '\n';
    }
  }
}

struct CheckpointAction {
  const char* name;
  const char* description;
  const char* argument;
  const char* argument_help;
  Document (*run)(const Path&);
  void (*print)(const Document&);
};

void add_checkpoint_action(CLI::App& parent, const CheckpointAction& action) {
  const auto path = std::make_shared<std::string>();
  CLI::App* command = parent.add_subcommand(action.name, action.description);
  command->footer(std::string("Example: firesteel checkpoint ") + action.name +
                  " runs/cpu/checkpoints");
  command->add_option(action.argument, *path, action.argument_help)->required();
  const CLI::Option* json = command->add_flag("--json", "Print one JSON document");
  command->callback([action, path, json] {
    const Document document = action.run(*path);
    if (json->count() > 0) {
      std::cout << dumped(document, 2) << '\n';
    } else {
      action.print(document);
    }
    if (!document.value("ok", true)) throw CLI::RuntimeError(1);
  });
}

struct PackArguments {
  std::string source;
  std::string out;
  bool weights = false;
};

void pack_checkpoint(const PackArguments& given) {
  const Path path =
      std::filesystem::is_directory(given.source) ? newest_in(given.source) : Path(given.source);
  if (std::filesystem::is_directory(path)) detail::fail(given.source, "it holds no checkpoint");
  const Dict info = inspect_checkpoint(path).info;
  std::error_code ignored;
  if (std::filesystem::exists(given.out, ignored))
    detail::fail("cannot write " + given.out, "it exists; name a new file");
  if (given.weights) {
    save_safetensors(given.out, load_weights(path));
  } else {
    save_checkpoint(given.out, load_checkpoint(path, {.map = true}), info);
  }
  std::cout << "packed " << detail::printable(path.string()) << " into "
            << detail::printable(given.out) << '\n';
}

void add_pack_action(CLI::App& parent) {
  const auto given = std::make_shared<PackArguments>();
  CLI::App* command =
      parent.add_subcommand("pack", "Make one whole file of a checkpoint and its frozen weights");
  command->footer("Example: firesteel checkpoint pack runs/cpu/checkpoints whole.safetensors");
  command->add_option("PATH", given->source, "A checkpoint, or a folder for its newest")
      ->required();
  command->add_option("OUT", given->out, "The new file")->required();
  command->add_flag("--weights", given->weights, "Write only the model's weights, for Python");
  command->callback([given] { pack_checkpoint(*given); });
}

}  // namespace

void add_checkpoint_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("checkpoint", "List, show, verify and pack checkpoints");
  command.require_subcommand(1);
  command.footer("Example: firesteel checkpoint list runs/cpu/checkpoints");
  add_checkpoint_action(command, {"list", "List a folder's checkpoints, the newest last", "DIR",
                                  "A folder of checkpoints", list_folder, print_list});
  add_checkpoint_action(command,
                        {"show", "Describe a file, or a folder's newest checkpoint", "PATH",
                         "A file, or a folder of checkpoints", show_file, print_file});
  add_checkpoint_action(command,
                        {"verify", "Check every byte of a file, or of a folder's files", "PATH",
                         "A file, or a folder of checkpoints", verify_files, print_verdicts});
  add_pack_action(command);
}

}  // namespace firesteel::cli

#include "firesteel/formats/pt2/pt2_layers.h"

#include <c10/util/StringUtil.h>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/pt2/pt2_json.h"

namespace firesteel::detail::pt2 {
namespace {

constexpr size_t kMostCodeShown = 200;

struct PythonFrame {
  std::string_view file;
  std::string_view line;
  std::string_view code;
  bool is_forward = false;

  std::string place() const { return concat(file.substr(file.find_last_of("/\\") + 1), ":", line); }
};

// A frame is `File "PATH", line N, in NAME`, and then its code if Python had the source.
std::vector<PythonFrame> frames_of(std::string_view trace) {
  constexpr std::string_view kStart = "File \"";
  constexpr std::string_view kMiddle = "\", line ";
  std::vector<PythonFrame> frames;
  for (std::string_view row : c10::split(trace, '\n')) {
    row.remove_prefix(std::min(row.find_first_not_of(' '), row.size()));
    const size_t middle = row.rfind(kMiddle);
    if (row.starts_with(kStart) && middle != std::string_view::npos && middle >= kStart.size()) {
      const std::string_view rest = row.substr(middle + kMiddle.size());
      frames.push_back({row.substr(kStart.size(), middle - kStart.size()),
                        rest.substr(0, rest.find(',')), "", rest.ends_with(", in forward")});
    } else if (!frames.empty() && frames.back().code.empty()) {
      frames.back().code = row.substr(0, kMostCodeShown);
    }
  }
  return frames;
}

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The trace keeps the functions that are called `forward`. One that is no module's, that no line
// calls by that name, and that has no `self`, is an autograd.Function's.
bool ends_in_function(const std::vector<PythonFrame>& frames, size_t modules) {
  size_t unexplained = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    // A strict export keeps all frames, and adds some of Dynamo's.
    if (!frames[i].is_forward || has(frames[i].file, "/torch/_dynamo/")) return false;
    if (frames[i].code.empty()) return false;
    if (i == 0 || !has(frames[i - 1].code, "forward(")) ++unexplained;
  }
  return modules > 0 && unexplained > modules && !has(frames.back().file, "/torch/") &&
         !frames.back().file.starts_with('<') && !has(frames.back().code, "self");
}

// `modules` is the number of those that were running.
graph::PythonLine python_line(std::string_view trace, size_t modules) {
  graph::PythonLine line;
  const std::vector<PythonFrame> frames = frames_of(trace);
  for (size_t i = 0; i < frames.size(); ++i) {
    const PythonFrame& frame = frames[i];
    const bool is_pytorchs = has(frame.file, "/torch/nn/") || has(frame.file, "/torch/utils/");
    if (!is_pytorchs || line.place.empty()) {
      line.place = frame.place();
      line.code = frame.code;
    }
    const bool applies = i + 1 < frames.size() && has(frame.code, ".apply(");
    if (applies || frame.file.ends_with("/torch/utils/checkpoint.py"))
      line.function = concat(frame.place(), ": `", frame.code, "`");
  }
  if (line.function.empty() && ends_in_function(frames, modules)) {
    const PythonFrame& caller = frames[frames.size() - 2];
    line.function = concat(caller.place(), ": `", caller.code, "`");
  }
  return line;
}

// A call is "KEY,NAME,CLASS". The first two may have commas in parentheses, as a slice has.
std::vector<std::string_view> fields_of_call(std::string_view call) {
  std::vector<std::string_view> fields;
  int64_t depth = 0;
  size_t start = 0;
  for (size_t i = 0; i <= call.size(); ++i) {
    if (i == call.size() || (call[i] == ',' && depth == 0)) {
      fields.push_back(call.substr(start, i - start));
      start = i + 1;
    } else {
      depth += (call[i] == '(' ? 1 : 0) - (call[i] == ')' ? 1 : 0);
    }
  }
  return fields;
}

}  // namespace

LayerTree::LayerTree(std::vector<graph::ModelLayer>& layers) : layers_(layers) {
  layers_.emplace_back();
  ids_[""] = 0;
}

graph::LayerId LayerTree::add(const std::string& name) {
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  if (name.starts_with('.') || name.ends_with('.') ||
      std::ranges::count(name, '.') >= static_cast<ptrdiff_t>(kMaxNesting)) {
    refuse("the name ", in_quotes(name), " has an empty part, or more than ", kMaxNesting,
           " parts");
  }
  const size_t dot = name.rfind('.');
  const graph::LayerId parent = dot == std::string::npos ? 0 : add(name.substr(0, dot));
  layers_.push_back({.name = name, .parent = parent});
  return ids_[name] = static_cast<graph::LayerId>(layers_.size() - 1);
}

void LayerTree::place(graph::ModelNode& node, const Dict& metadata) {
  std::vector<std::string_view> running;
  if (const Value* stack = metadata.find("nn_module_stack"))
    running = c10::split(stack->as<std::string>("a module stack"), ';');
  if (const Value* trace = metadata.find("stack_trace"))
    node.python = python_line(trace->as<std::string>("a stack trace"), running.size());
  if (const Dict own = own_metadata(metadata); own.contains("function"))
    node.python.function = text_at(own, "function");
  std::vector<graph::LayerCall> calls;
  for (const std::string_view call : running) {
    const std::vector<std::string_view> fields = fields_of_call(call);
    // A module that the model does not hold, such as a loss made in `forward`, is no layer.
    const auto layer = fields.size() == 3 ? ids_.find(fields[1]) : ids_.end();
    if (layer == ids_.end()) continue;
    if (calls.size() == kMaxNesting)
      refuse("its modules nest deeper than ", kMaxNesting, " levels");
    if (layers_[layer->second].type.empty()) layers_[layer->second].type = fields[2];
    const auto id = call_ids_.emplace(fields[0], call_ids_.size()).first;
    calls.push_back({layer->second, id->second});
  }
  if (!calls.empty()) node.calls = std::move(calls);
}

}  // namespace firesteel::detail::pt2

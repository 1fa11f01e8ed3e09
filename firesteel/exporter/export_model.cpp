#include "firesteel/exporter/export_model.h"

#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <set>

#include "firesteel/backends/cpu/tuned_scope.h"
#include "firesteel/core/refusal.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/engine/trial.h"
#include "firesteel/exporter/model_source.h"
#include "firesteel/exporter/port_names.h"
#include "firesteel/formats/onnx/onnx_file.h"
#include "firesteel/formats/pt2_writer/pt2_writer.h"
#include "firesteel/graph/interception.h"
#include "firesteel/graph/rewrite/rewrites.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/file_error.h"

namespace firesteel::detail::exporting {
namespace {

// The model runs hundreds of times, and may give the same warning in each.
class WarningsOnce final : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (given_.insert(warning.msg()).second) outer_->process(warning);
  }

  std::set<std::string> given_;
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard handling_{this};
};

ModelFormat format_of(const std::filesystem::path& path) {
  std::string ending = path.extension().string();
  std::ranges::transform(ending, ending.begin(), [](unsigned char c) { return std::tolower(c); });
  if (ending != ".onnx" && ending != ".pt2")
    refuse("expected a path that ends in .onnx or .pt2, got ", in_quotes(path.filename().string()));
  return ending == ".onnx" ? ModelFormat::onnx : ModelFormat::pt2;
}

void check_examples(const ExportExamples& examples) {
  if (examples.kind() != Value::Kind::list) return;
  const auto& all = examples.as<Value::List>();
  if (const auto missing = std::ranges::find_if(all, &Value::is_null); missing != all.end())
    refuse("expected tensors as examples, got an undefined one at position ",
           missing - all.begin());
}

// An exported model calls its outputs "0", "1" and so on if Python gave them no names.
std::vector<std::string> worded(std::vector<std::string> names) {
  for (std::string& name : names) {
    if (name.find_first_not_of("0123456789.") == std::string::npos) name.insert(0, "output_");
  }
  return names == std::vector<std::string>{"output_0"} ? std::vector<std::string>{"output"} : names;
}

void choose_outputs(graph::BoundGraph& model, const ExportOptions& options, ModelFormat format) {
  const std::vector<std::string> own = names_of_ports(model.graph.outputs);
  if (format == ModelFormat::onnx) rename_ports(model.graph.outputs, worded(own));
  std::vector<size_t> kept;
  for (const std::string& name : options.outputs) {
    const bool is_own = std::ranges::count(own, name) > 0;
    kept.push_back(find_name(".outputs", name, is_own ? own : worded(own)));
  }
  if (!kept.empty()) graph::keep_outputs(model, kept);
  graph::remove_unused(model);
  rename_ports(model.graph.outputs, choose_names(".output_names", options.output_names,
                                                 names_of_ports(model.graph.outputs)));
}

graph::BoundGraph for_onnx(const ExportGraphs& graphs, const ExportOptions& options) {
  const at::NoGradGuard no_grad;
  graph::BoundGraph model = graphs.evaluation;
  graph::make_functional(model.graph);
  for (const Evidence& evidence : graphs.evidence)
    require_same_results(model, evidence, graphs.device, /*is_rewritten=*/true);
  choose_outputs(model, options, ModelFormat::onnx);
  return model;
}

// Whether a trace could take apart an operator that has no rule, and would lose nothing else.
bool gains_from_tracing(const graph::ModelGraph& graph) {
  const auto lacks_rule = [](const graph::ModelNode& node) {
    return node.op && graph::is_composite(*node.op) && !onnx::has_rule(*node.op);
  };
  const auto has_bodies = [](const graph::ModelNode& node) { return !node.bodies.empty(); };
  return std::ranges::any_of(graph.body.nodes, lacks_rule) &&
         std::ranges::none_of(graph.body.nodes, has_bodies) &&
         std::ranges::count(graph.inputs, at::ScalarType::Undefined, &graph::ModelPort::dtype) == 0;
}

void write_model(const std::filesystem::path& path, ModelFormat format,
                 const ExportSubject& subject, const ExportExamples& examples,
                 const ExportOptions& options) {
  auto* loaded =
      subject.call ? nullptr : dynamic_cast<ExportedModuleImpl*>(subject.module->module());
  ExportGraphs graphs = loaded != nullptr ? copy_model(*loaded, examples, options, format)
                                          : trace_model(subject, examples, options, format);
  if (format == ModelFormat::onnx) {
    graph::BoundGraph model = for_onnx(graphs, options);
    if (loaded != nullptr && gains_from_tracing(model.graph))
      model = for_onnx(trace_copied(*loaded, graphs), options);
    if (path.has_parent_path()) create_folder_durably(path.parent_path());
    return onnx::write_onnx(path, model);
  }
  choose_outputs(graphs.evaluation, options, format);
  if (graphs.training) choose_outputs(*graphs.training, options, format);
  if (path.has_parent_path()) create_folder_durably(path.parent_path());
  pt2::write_pt2(path, graphs.evaluation, graphs.training ? &*graphs.training : nullptr,
                 loaded != nullptr ? loaded->extra_files() : std::map<std::string, std::string>());
}

}  // namespace
}  // namespace firesteel::detail::exporting

namespace firesteel {

void detail::export_subject(const std::filesystem::path& path, ExportSubject subject,
                            const ExportExamples& examples, const ExportOptions& options) {
  try {
    const exporting::ModelFormat format = exporting::format_of(path);
    exporting::check_examples(examples);
    if (TrialScope::active()) return;  // Its weights must not replace those of a real run.
    if (!graph::can_intercept()) refuse("it cannot run while a step or another model is traced");
    if (options.module && subject.call) subject.module = options.module;

    const c10::InferenceMode has_autograd(false);
    const c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
    const cpu::TunedScope only_libtorch(false);
    const distributed::LocalScope no_other_ranks;
    const ContextScope no_backward_pass(&StepContext::is_exporting, true);
    exporting::WarningsOnce warnings;
    exporting::write_model(path, format, subject, examples, options);
  } catch (const FileError&) {
    throw;
  } catch (const Error& error) {
    fail("export_model", error.what());
  } catch (const c10::Error& error) {
    fail("export_model", message_of(error));
  }
}

void export_model(const std::filesystem::path& path, const ExportedModule& model,
                  const ExportOptions& options) {
  detail::export_subject(path, {.module = model}, Value(), options);
}

}  // namespace firesteel

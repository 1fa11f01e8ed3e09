#include "firesteel/formats/pt2_writer/pt2_writer.h"

#include <algorithm>
#include <array>

#include "firesteel/core/refusal.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/formats/pt2_writer/program_json.h"
#include "firesteel/formats/pt2_writer/size_json.h"
#include "firesteel/formats/pt2_writer/weight_store.h"
#include "firesteel/formats/zip_writer.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {
namespace {

using NamedPrograms = std::vector<std::pair<std::string, const graph::BoundGraph*>>;

// Python has the state dict in one folder, and all other tensors in another.
struct WeightFolder {
  std::string_view name;
  std::string_view prefix;
  bool is_state;

  bool holds(const graph::ModelWeight& weight) const {
    using enum graph::ModelWeight::Role;
    return is_state == (weight.role == parameter || weight.role == buffer);
  }
};

constexpr std::array<WeightFolder, 2> kWeightFolders = {
    {{"weights", "weight_", true}, {"constants", "tensor_", false}}};

WeightStore store_for(const WeightFolder& folder, const NamedPrograms& programs) {
  std::vector<at::Tensor> tensors;
  for (const auto& [name, program] : programs) {
    for (size_t i = 0; i < program->weights.size(); ++i) {
      const at::Tensor& tensor = program->weights[i];
      if (!folder.holds(program->graph.weights[i])) continue;
      if (tensor.layout() != at::kStrided || tensor.is_meta() || tensor.is_quantized()) {
        refuse("the weight ", in_quotes(program->graph.weights[i].name),
               " is sparse or quantized, or has no values; a .pt2 file holds plain tensors");
      }
      tensors.push_back(tensor);
    }
  }
  // Pending work then runs as one program, and not as one for each tensor that is read.
  if (std::ranges::any_of(tensors, &at::Tensor::is_xla)) mark_step_boundary();
  return {tensors, std::string(folder.prefix)};
}

std::string index_of_weights(const WeightFolder& folder, const WeightStore& store,
                             const graph::BoundGraph& program) {
  Dict index;
  for (size_t i = 0; i < program.weights.size(); ++i) {
    const graph::ModelWeight& weight = program.graph.weights[i];
    if (!folder.holds(weight)) continue;
    index[weight.name] =
        store.payload_of(program.weights[i], weight.role == graph::ModelWeight::Role::parameter);
  }
  return write_json(tagged("config", std::move(index)));
}

}  // namespace

void write_pt2(const std::filesystem::path& path, const graph::BoundGraph& evaluation,
               const graph::BoundGraph* training,
               const std::map<std::string, std::string>& extra_files) {
  NamedPrograms programs = {{"model", &evaluation}};
  if (training != nullptr) programs.emplace_back("train", training);

  DurableFile file(path);
  ZipWriter zip([&](std::string_view bytes) { file.append(bytes); });
  const auto add = [&](const std::string& name, std::string_view data) {
    zip.add("archive/" + name, data);
  };
  add("archive_format", "pt2");
  add("archive_version", "0");
  add(".data/version", "6\n");
  add("byteorder", "little");
  for (const auto& [name, program] : programs) {
    const ProgramFiles files = program_files(program->graph);
    add("models/" + name + ".json", files.json);
    add("data/sample_inputs/" + name + ".pt", files.example);
  }
  for (const auto& [name, text] : extra_files) add("extra/" + name, text);
  for (const WeightFolder& folder : kWeightFolders) {
    const std::string start = concat("data/", folder.name, "/");
    const WeightStore store = store_for(folder, programs);
    for (const auto& [name, program] : programs) {
      add(concat(start, name, "_", folder.name, "_config.json"),
          index_of_weights(folder, store, *program));
    }
    for (size_t i = 0; i < store.size(); ++i) {
      const at::Tensor content = store.content_of(i);
      const std::span<char> bytes = bytes_of(content);
      add(start + store.name_of(i), {bytes.data(), bytes.size()});
    }
  }
  zip.finish();
  file.commit();
}

}  // namespace firesteel::detail::pt2

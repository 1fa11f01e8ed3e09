#include "firesteel/formats/pt2/pt2_file.h"

#include <algorithm>

#include "firesteel/formats/pt2/pt2_example.h"
#include "firesteel/formats/pt2/pt2_weights.h"

namespace firesteel::detail::pt2 {
namespace {

std::optional<bool> mode_named(const std::string& program) {
  if (program == "train" || program == "training") return true;
  if (program == "eval" || program == "evaluation") return false;
  return {};
}

std::vector<std::string> choose_programs(const Pt2Archive& archive, const std::string& wanted) {
  std::vector<std::string> all = archive.names("models/", ".json");
  if (all.empty()) {
    refuse("it holds no exported program",
           archive.names("data/aotinductor/").empty()
               ? ""
               : ", only one that AOTInductor compiled for inference");
  }
  const auto has = [&](const std::string& name) {
    return std::ranges::find(all, name) != all.end();
  };
  if (!wanted.empty()) {
    if (!has(wanted)) refuse("it has no program ", in_quotes(wanted), ", only ", quoted_list(all));
    return {wanted};
  }
  const auto training = std::ranges::find(all, true, mode_named);
  const auto evaluation = std::ranges::find(all, false, mode_named);
  if (training != all.end() && evaluation != all.end()) return {*training, *evaluation};
  if (training != all.end() && has("model")) return {*training, "model"};
  if (has("model")) return {"model"};
  if (all.size() > 1)
    refuse("it has the programs ", quoted_list(all), "; choose one with .program");
  return all;
}

void bind_weights(Pt2Program& program, const NamedWeights& weights) {
  for (const graph::ModelWeight& weight : program.graph.weights) {
    const auto found = weights.find(weight.name);
    if (found == weights.end()) refuse("it has no values for ", in_quotes(weight.name));
    program.weights.push_back(found->second);
  }
}

template <class Item>
std::vector<std::string> names_in(const std::vector<Item>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Item& item : items) names.push_back(item.name);
  return names;
}

bool has_same_bytes(const at::Tensor& a, const at::Tensor& b) {
  if (a.is_same(b)) return true;
  if (a.sizes() != b.sizes() || a.dtype() != b.dtype()) return false;
  const auto bytes = [](const at::Tensor& tensor) {
    return tensor.detach().contiguous().as_strided({tensor.numel()}, {1}).view(at::kByte);
  };
  return bytes(a).equal(bytes(b));
}

// An archive from Python has a copy of each weight for each program.
void share_weights(const Pt2Program& training, Pt2Program& evaluation) {
  constexpr std::string_view kWanted =
      "expected its programs for training and evaluation to be of one model, but ";
  if (names_in(training.graph.layers) != names_in(evaluation.graph.layers))
    refuse(kWanted, "their modules differ");
  NamedWeights shared;
  for (size_t i = 0; i < training.weights.size(); ++i) {
    const graph::ModelWeight& weight = training.graph.weights[i];
    if (weight.role != graph::ModelWeight::Role::constant)
      shared[weight.name] = training.weights[i];
  }
  for (size_t i = 0; i < evaluation.weights.size(); ++i) {
    const graph::ModelWeight& weight = evaluation.graph.weights[i];
    if (weight.role == graph::ModelWeight::Role::constant) continue;
    const auto found = shared.find(weight.name);
    if (found == shared.end() || !has_same_bytes(found->second, evaluation.weights[i]))
      refuse(kWanted, "they differ in ", in_quotes(weight.name));
    evaluation.weights[i] = found->second;
  }
}

}  // namespace

Pt2File read_pt2(const std::filesystem::path& path, const std::string& program,
                 const std::vector<std::string>& namespaces) {
  return reading(path, [&] {
    const Pt2Archive archive(path);
    Pt2File file;
    const std::vector<std::string> names = choose_programs(archive, program);
    for (const std::string& name : names) {
      const std::optional<bool> is_training =
          names.size() == 2 ? name == names[0] : mode_named(name);
      const Value json = archive.json("models/" + name + ".json");
      file.programs.push_back({read_program(json.as<Dict>("a program"), namespaces, is_training)});
      find_merged_inputs(file.programs.back().graph, archive, name);
    }
    const std::vector<NamedWeights> weights = read_weights(archive, names);
    for (size_t i = 0; i < names.size(); ++i) bind_weights(file.programs[i], weights[i]);
    if (file.programs.size() == 2) share_weights(file.programs[0], file.programs[1]);
    for (const std::string& name : archive.names("extra/"))
      file.extra_files[name] = archive.text("extra/" + name);
    return file;
  });
}

}  // namespace firesteel::detail::pt2

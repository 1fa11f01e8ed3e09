// Does to an exported model what each line of its input says, and answers each with one line. Both
// are JSON. Tensors travel in safetensors files.

#include <firesteel/firesteel.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/library.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "firesteel/formats/onnx/onnx_file.h"
#include "firesteel/io/durable_file.h"

namespace fs = firesteel;
using Json = nlohmann::json;

// An operator as a user's program might register one.
TORCH_LIBRARY(studio, library) {
  library.def("twice(Tensor x) -> Tensor", [](const at::Tensor& x) { return 2 * x; });
}

namespace {

struct Wrapper : torch::nn::Cloneable<Wrapper> {
  explicit Wrapper(std::string path) : path(std::move(path)) { Wrapper::reset(); }
  void reset() override { inner = register_module("inner", fs::load_exported(path)); }

  std::string path;
  fs::ExportedModule inner = nullptr;
};

fs::Value value_of(const Json& json, const fs::Dict& tensors, torch::Device device) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_string()) return tensors.get<torch::Tensor>(json.get<std::string>()).to(device);
  if (json.is_null()) return {};
  fs::Dict dict;
  fs::Value::List list;
  for (const auto& [key, item] : json.items())
    list.push_back(dict[key] = value_of(item, tensors, device));
  return json.is_array() ? fs::Value(list) : fs::Value(dict);
}

Json describe(const std::vector<fs::ExportedTensor>& ports) {
  Json all = Json::array();
  for (const auto& [name, dtype, sizes] : ports) {
    Json ranges = Json::array();
    for (const auto& [min, max] : sizes) ranges.push_back({min, max ? Json(*max) : Json()});
    all.push_back({name, c10::toString(dtype), ranges});
  }
  return all;
}

// The operation on a file that comes after so many others finds the disk full, or ends the process.
void set_fault(int after, bool stops) {
  fs::detail::set_file_fault_hook([after, stops](auto, const auto&) mutable {
    if (after-- != 0) return 0;
    if (stops) std::_Exit(0);
    return ENOSPC;
  });
}

class Session {
 public:
  Json obey(const std::string& command, const Json& given) {
    if (command == "load") {
      device_ = torch::kCPU;
      model_ = fs::load_exported(given["path"].get<std::string>(),
                                 {.program = given.value("program", ""),
                                  .operators = given.value("operators", std::vector<std::string>()),
                                  .differentiate_functions = given.value("differentiate", false)});
    } else if (command == "to") {
      device_ = fs::device(given["device"].get<std::string>());
      model_->to(device_);
    } else if (command == "to_double") {
      model_->to(torch::kDouble);
    } else if (command == "train") {
      model_->named_modules()[given["layer"].get<std::string>()]->train(given["on"].get<bool>());
    } else if (command == "check_mode") {
      model_->check_mode(given["training"].get<bool>());
    } else if (command == "checkpoint") {
      model_->checkpoint_activations(given["layers"].get<std::vector<std::string>>());
    } else if (command == "replace") {
      model_->replace_module(given["layer"].get<std::string>(), torch::nn::Linear(2, 2));
    } else if (command == "clone") {
      clone(given.value("within", ""));
    } else if (command == "export") {
      write(given);
    } else if (command == "most_onnx_bytes") {
      fs::detail::onnx::set_most_onnx_bytes(given.value("bytes", fs::detail::onnx::kMostOnnxBytes));
    } else if (command == "fault") {
      set_fault(given.value("after", -1), given.value("stops", false));
    } else if (command == "forward") {
      return forward(given);
    } else {
      return description();
    }
    return {};
  }

 private:
  // The copy goes on, with twice the weights that were loaded, and the original's are spoiled.
  void clone(const std::string& path) {
    const torch::NoGradGuard no_grad;
    const Wrapper* wrapper = path.empty() ? nullptr : &wrapper_.emplace(path);
    const fs::ExportedModule original = wrapper == nullptr ? model_ : wrapper->inner;
    for (const torch::Tensor& weight : original->parameters()) weight.mul_(2);
    model_ = wrapper == nullptr
                 ? std::dynamic_pointer_cast<fs::ExportedModuleImpl>(original->clone())
                 : wrapper->clone()->as<Wrapper>()->inner.ptr();
    for (const torch::Tensor& weight : original->parameters()) weight.zero_();
  }

  // With "script", it is that TorchScript file that is exported.
  void write(const Json& given) const {
    using Names = std::vector<std::string>;
    fs::ExportOptions options{.input_names = given.value("input_names", Names()),
                              .output_names = given.value("output_names", Names()),
                              .outputs = given.value("outputs", Names()),
                              .axes = given.value("axes", std::map<std::string, Names>()),
                              .dynamic_batch = given.value("dynamic_batch", true),
                              .training = given.value("training", true)};
    const Json limits = given.value("limits", Json::object());
    for (const auto& [axis, one] : limits.items()) {
      options.limits[axis] = {one.value("min", 1), std::nullopt, one.value("multiple_of", 1)};
      if (one.contains("max")) options.limits[axis].max = one["max"].get<int64_t>();
    }
    const std::string path = given["path"];
    if (!given.contains("examples")) return fs::export_model(path, model_, options);
    const fs::Dict stored = fs::load_weights(given["examples"].get<std::string>());
    std::vector<torch::Tensor> examples;
    while (examples.size() < stored.size())
      examples.push_back(stored.get<torch::Tensor>(std::to_string(examples.size())).clone());
    if (!given.contains("script")) return fs::export_model(path, model_, examples, options);
    fs::export_model(path, torch::jit::load(given["script"].get<std::string>()), examples, options);
  }

  Json forward(const Json& given) {
    const std::string file = given["file"];
    const fs::Value inputs = value_of(given["inputs"], fs::load_weights(file), device_);
    model_->zero_grad();
    fs::manual_seed(given["seed"].get<uint64_t>());
    fs::Dict outputs;
    {
      const fs::Autocast autocast(device_, fs::parse_amp_mode(given.value("amp", "off")));
      const torch::AutoGradMode mode(given.value("grad", true));
      outputs = given["inputs"].is_array()
                    ? fs::Dict{{"0", model_->forward(inputs.as<std::vector<torch::Tensor>>())}}
                    : model_->forward(inputs.as<fs::Dict>());
    }
    Json answer = {{"outputs", Json::array()}, {"nodes", 0}};
    const fs::Value& first = outputs.begin()->second;
    if (first.kind() == fs::Value::Kind::tensor && first.as<torch::Tensor>().requires_grad()) {
      answer["nodes"] = count_nodes(first.as<torch::Tensor>());
      first.as<torch::Tensor>().sum().backward();
    }

    fs::Dict results;
    const auto keep = [&](const std::string& name, const torch::Tensor& tensor) {
      if (tensor.defined()) results[name] = tensor.detach().cpu().clone();
    };
    for (const auto& [name, value] : outputs) {
      const bool is_tensor = value.kind() == fs::Value::Kind::tensor;
      if (is_tensor) keep("output/" + name, value.as<torch::Tensor>());
      const bool is_int = value.kind() == fs::Value::Kind::integer;
      answer["outputs"].push_back({name, is_int ? Json(value.as<int64_t>()) : Json()});
    }
    for (const auto& item : model_->named_parameters())
      keep("gradient/" + item.key(), item->grad());
    for (const auto& item : model_->named_buffers()) keep("buffer/" + item.key(), *item);
    fs::save_safetensors(file + ".out", results);
    return answer;
  }

  // Of the backward pass, less those that only receive a parameter's gradient.
  static size_t count_nodes(const torch::Tensor& output) {
    std::set<torch::autograd::Node*> seen;
    std::vector<torch::autograd::Node*> pending = {output.grad_fn().get()};
    while (!pending.empty()) {
      torch::autograd::Node* node = pending.back();
      pending.pop_back();
      if (node == nullptr || node->next_edges().empty() || !seen.insert(node).second) continue;
      for (const auto& edge : node->next_edges()) pending.push_back(edge.function.get());
    }
    return seen.size();
  }

  Json description() const {
    Json answer = {{"inputs", describe(model_->inputs())},
                   {"outputs", describe(model_->outputs())},
                   {"extra_files", model_->extra_files()},
                   {"distinct", model_->parameters().size()},
                   {"buffers", model_->named_buffers().keys()}};
    const std::vector<torch::Tensor> distinct = model_->parameters();
    for (const auto& item : model_->named_parameters()) {
      const auto same =
          std::ranges::find_if(distinct, [&](const auto& one) { return one.is_same(*item); });
      answer["parameters"].push_back({item.key(), item->requires_grad(), same - distinct.begin()});
    }
    for (const auto& item : model_.ptr()->named_modules())
      answer["modules"].push_back({item.key(), item.value()->is_training()});
    return answer;
  }

  fs::ExportedModule model_ = nullptr;
  std::optional<Wrapper> wrapper_;
  torch::Device device_ = torch::kCPU;
};

}  // namespace

int main() try {
  Session session;
  for (std::string line; std::getline(std::cin, line);) {
    const Json given = Json::parse(line);
    Json answer;
    try {
      answer["result"] = session.obey(given["command"], given);
    } catch (const fs::Error& error) {
      answer["error"] = error.what();
    } catch (const c10::Error& error) {
      answer["libtorch_error"] = error.what_without_backtrace();
    }
    std::cout << answer.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

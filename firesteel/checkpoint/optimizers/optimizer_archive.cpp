#include "firesteel/checkpoint/optimizers/optimizer_archive.h"

#include <torch/optim/lbfgs.h>
#include <torch/optim/rmsprop.h>
#include <torch/serialize/archive.h>

#include <algorithm>
#include <sstream>

#include "firesteel/io/input_file.h"
#include "firesteel/optim/auto_optim.h"
#include "firesteel/optim/fused.h"
#include "firesteel/optim/optimizer_ref.h"

namespace firesteel::detail {
namespace {

using torch::serialize::InputArchive;
using torch::serialize::OutputArchive;

template <class... Types>
bool is_any_of(const std::type_info& type) {
  return ((type == typeid(Types)) || ...);
}

// An archive has no way to read it but to write it out and load it.
InputArchive reopened(OutputArchive& written) {
  std::stringstream bytes;
  written.save_to(bytes);
  InputArchive archive;
  archive.load_from(bytes, c10::kCPU);
  return archive;
}

Value plain(const c10::IValue& value) {
  const auto each = [](const auto& items) {
    Value::List list;
    for (const c10::IValue& item : items) list.push_back(plain(item));
    return list;
  };
  if (value.isNone()) return {};
  if (value.isTensor())
    return value.toTensor().defined() ? value.toTensor().detach() : at::Tensor();
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return value.toInt();
  if (value.isDouble()) return value.toDouble();
  if (value.isString()) return value.toStringRef();
  if (value.isTuple()) return Dict{{"tuple", each(value.toTupleRef().elements())}};
  if (value.isIntList()) return Dict{{"integers", each(value.toListRef())}};
  if (value.isDoubleList()) return Dict{{"reals", each(value.toListRef())}};
  if (value.isTensorList()) return Dict{{"tensors", each(value.toListRef())}};
  refuse("the optimizer's save writes a ", value.tagKind(),
         ", which is not a tensor, a number, a string or a list of them");
}

c10::IValue archived(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::null:
      return {};
    case Value::Kind::boolean:
      return value.as<bool>();
    case Value::Kind::integer:
      return value.as<int64_t>();
    case Value::Kind::real:
      return value.as<double>();
    case Value::Kind::string:
      return value.as<std::string>();
    case Value::Kind::tensor:
      return value.as<at::Tensor>();
    default:
      break;
  }
  const Dict& tagged = value.as<Dict>();
  if (tagged.contains("integers")) return tagged.get<std::vector<int64_t>>("integers");
  if (tagged.contains("reals")) return tagged.get<std::vector<double>>("reals");
  if (tagged.contains("tensors")) return tagged.get<std::vector<at::Tensor>>("tensors");
  std::vector<c10::IValue> items;
  std::ranges::transform(tagged.get<Value::List>("tuple"), std::back_inserter(items), archived);
  return c10::ivalue::Tuple::create(std::move(items));
}

Dict read_archive(InputArchive& archive) {
  Dict entries;
  for (const std::string& key : archive.keys()) {
    c10::IValue value;
    if (InputArchive inner; archive.try_read(key, inner)) {
      entries[key] = Dict{{"archive", read_archive(inner)}};
    } else if (archive.try_read(key, value)) {
      entries[key] = plain(value);
    }
  }
  return entries;
}

// In place, since LibTorch cannot load an archive onto XLA.
void move_archive(InputArchive& archive, c10::Device device) {
  for (const std::string& key : archive.keys()) {
    c10::IValue value;
    if (InputArchive inner; archive.try_read(key, inner)) {
      move_archive(inner, device);
    } else if (archive.try_read(key, value)) {
      value.visit([&](const c10::IValue& part) {
        if (part.isTensor() && part.toTensor().defined() && part.toTensor().device() != device)
          part.toTensor().set_data(part.toTensor().to(device));
        return false;
      });
    }
  }
}

void write_archive(OutputArchive& archive, const Dict& entries) {
  for (const auto& [key, value] : entries) {
    if (value.kind() == Value::Kind::dict && value.as<Dict>().contains("archive")) {
      OutputArchive inner(archive.compilation_unit());
      write_archive(inner, value.as<Dict>().get<Dict>("archive"));
      archive.write(key, inner);
    } else {
      archive.write(key, archived(value));
    }
  }
}

}  // namespace

Value save_through_archive(const torch::optim::Optimizer& optimizer, bool has_stock_options) {
  namespace optim = torch::optim;
  if (is_any_of<SGD, Adam, AdamW, Adagrad, optim::SGD, optim::Adam, optim::AdamW, optim::Adagrad,
                optim::RMSprop, optim::LBFGS>(OptimizerShards::type_of(optimizer))) {
    return {};
  }
  OutputArchive written;
  try {
    optimizer.save(written);
  } catch (const c10::Error& error) {
    throw Error(
        concat("the optimizer cannot save itself; derive it from fs::StatefulOptimizer, or "
               "override save and load. ",
               message_of(error)));
  }
  InputArchive archive = reopened(written);
  const auto is_stock_key = [](const std::string& key) {
    return key == "pytorch_version" || key == "state" || key == "param_groups";
  };
  const std::vector<std::string> keys = archive.keys();
  if (keys.empty() || (has_stock_options && std::ranges::all_of(keys, is_stock_key))) return {};
  return read_archive(archive);
}

void load_through_archive(torch::optim::Optimizer& optimizer, const Dict& saved) {
  OutputArchive written;
  write_archive(written, saved);
  const std::vector<at::Tensor> parameters = parameters_of(optimizer);
  InputArchive archive = reopened(written);
  if (!parameters.empty()) move_archive(archive, parameters[0].device());
  optimizer.load(archive);
}

}  // namespace firesteel::detail

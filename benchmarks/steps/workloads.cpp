#include "benchmarks/steps/workloads.h"

#include "benchmarks/steps/models/dense.h"
#include "benchmarks/steps/models/images.h"
#include "benchmarks/steps/models/sequences.h"

Workload make_workload(const std::string& name) {
  if (name == "tiny") return workloads::perceptron(32, 16, 64, 64, 4);
  if (name == "mlp") return workloads::perceptron(64, 784, 256, 128, 10);
  if (name == "cnn") return workloads::cnn();
  if (name == "gpt") return workloads::gpt();
  if (name == "ppo") return workloads::ppo();
  if (name == "tower") return workloads::tower();
  if (name == "mobile") return workloads::mobile();
  if (name == "llama") return workloads::llama();
  if (name == "recurrent") return workloads::recurrent();
  if (name == "penalty") return workloads::penalty();
  if (name == "unet") return workloads::unet();
  TORCH_CHECK(name == "encoder", "expected a workload of `./run bench --help`, got '", name, "'");
  return workloads::encoder();
}

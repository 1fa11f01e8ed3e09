// Times the updates of metrics on the CPU, and prints the microseconds of one as JSON.

#include <torch/torch.h>

#include <chrono>
#include <iomanip>
#include <iostream>

#include "firesteel/metrics/accuracy.h"
#include "firesteel/metrics/classification/confusion_matrix.h"
#include "firesteel/metrics/classification/precision_recall.h"

namespace fs = firesteel;

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: bench_metrics BATCH_SIZE CLASSES UPDATES\n";
    return 2;
  }
  const int64_t batch_size = std::stoll(argv[1]);
  const int64_t classes = std::stoll(argv[2]);
  const int64_t updates = std::stoll(argv[3]);
  constexpr int64_t kBatches = 50;
  const auto y_pred = torch::randn({kBatches, batch_size, classes}).unbind();
  const auto y = torch::randint(classes, {kBatches, batch_size}, torch::kLong).unbind();

  const char* separator = "{";
  for (fs::Metric metric :
       std::vector<fs::Metric>{fs::Accuracy(), fs::Precision(), fs::ConfusionMatrix(classes)}) {
    const auto run = [&](int64_t count) {
      for (int64_t i = 0; i < count; ++i) metric.update(y_pred[i % kBatches], y[i % kBatches]);
      metric.compute();
    };
    run(kBatches);
    const auto start = std::chrono::steady_clock::now();
    run(updates);
    const std::chrono::duration<double, std::micro> passed =
        std::chrono::steady_clock::now() - start;
    std::cout << std::exchange(separator, ", ") << std::quoted(metric.name()) << ": "
              << passed.count() / static_cast<double>(updates);
  }
  std::cout << "}\n";
}

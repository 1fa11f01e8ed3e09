#include "firesteel/distributed/batch_weight.h"

#include <atomic>

namespace firesteel {
namespace {

std::atomic<double> current_batch_weight = 1;

}  // namespace

double distributed::batch_weight() { return current_batch_weight; }

double detail::exchange_batch_weight(double weight) {
  return current_batch_weight.exchange(weight);
}

}  // namespace firesteel

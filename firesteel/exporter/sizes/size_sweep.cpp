#include "firesteel/exporter/sizes/size_sweep.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::exporting {
namespace {

// Primes and powers of two in turn, since code treats both kinds in ways of their own.
constexpr std::array<int64_t, 11> kLargeSizes = {17,   32,   67,   128,  263,         512,
                                                 1031, 2048, 4099, 8192, kLargestSize};

int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

class AxisSweep {
 public:
  AxisSweep(ProbeSet& probes, AxisSizes base, size_t axis)
      : probes_(probes), base_(std::move(base)), axis_(axis), symbol_(probes.space().axes[axis]) {}

  void run() {
    const int64_t own = base_[axis_];
    for (const int64_t size : {own + 1, own - 1, own / 2, int64_t{1}, symbol_.range.min})
      add(size, symbol_.step);
    for (const int64_t size : {2, 3, 5}) add(size, symbol_.step);
    // The model may take only multiples, as one that halves its images does.
    for (const int64_t size : {2 * own, own / 4, own - own / 4, 3 * own}) {
      if (count_sizes() < 3) add(size, symbol_.step);
    }
    require_dynamic();
    add_large();
    double spent = 0;
    for (int64_t size = 4; size <= 16 && spent < kAffordable; ++size) {
      if (const Probe* probe = add(size, symbol_.step)) spent += probe->trace.cost;
    }
  }

 private:
  const Probe* add(int64_t size, int64_t unit) {
    AxisSizes sizes = base_;
    sizes[axis_] = round_up(std::max<int64_t>(size, 0), unit);
    const Probe* probe = probes_.add(sizes);
    if (probe != nullptr) least_cost_ = std::min(least_cost_, probe->trace.cost);
    if (probe == nullptr && failure_.empty() && probes_.space().allows(axis_, sizes[axis_]))
      failure_ = probes_.last_failure();
    return probe;
  }

  // A size of 1 does not count, since it broadcasts to any other.
  size_t count_sizes() const {
    const std::set<int64_t> sizes = accepted_sizes(probes_, axis_);
    return sizes.size() - sizes.count(1) - sizes.count(0);
  }

  void require_dynamic() const {
    if (count_sizes() >= 3 || failure_.empty()) return;
    refuse("the axis ", in_quotes(symbol_.name), " cannot be dynamic: ", failure_,
           ". Read that size from a tensor, as x.size(0) does. ", kHowToLimitSizes,
           symbol_.name == "batch" ? "; .dynamic_batch = false fixes the batch" : "");
  }

  void add_large() {
    const int64_t unit = unit_of(probes_, axis_);
    const Probe* last = add(base_[axis_], 1);
    if (last == nullptr) return;
    const auto would_cost = [&](int64_t size) {
      return last->trace.cost * static_cast<double>(size) / static_cast<double>(last->sizes[axis_]);
    };
    int failures = 0;
    for (const int64_t size : kLargeSizes) {
      const bool is_larger = size > last->sizes[axis_];
      if (failures == 2 ||
          (is_larger && would_cost(size) > 2 * std::max(kAffordable, 4 * least_cost_)))
        break;
      const Probe* probe = add(size, unit);
      if (is_larger) failures = probe == nullptr ? failures + 1 : 0;
      if (is_larger && probe != nullptr) last = probe;
    }
    // What happens only at large sizes may follow the other axes too.
    AxisSizes others = last->sizes;
    for (size_t axis = 0; axis < others.size(); ++axis)
      others[axis] += axis == axis_ ? 0 : probes_.space().axes[axis].step;
    probes_.add(others);
    const int64_t limit = symbol_.range.max.value_or(0) / unit * unit;
    if (limit > 0 && would_cost(limit) < 16 * kAffordable) add(limit, unit);
  }

  ProbeSet& probes_;
  AxisSizes base_;
  size_t axis_;
  const graph::SizeSymbol& symbol_;
  double least_cost_ = std::numeric_limits<double>::infinity();
  std::string failure_;
};

}  // namespace

const Probe& find_base(ProbeSet& probes) {
  const InputSpace& space = probes.space();
  const AxisSizes example = space.example_sizes();
  std::string failure;
  for (const int64_t least : {2, 4, 8}) {
    AxisSizes sizes = example;
    int64_t next = least;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] == 1)
        sizes[axis] = std::min(next++, space.axes[axis].range.max.value_or(least + 8));
    }
    if (const Probe* probe = probes.add(sizes)) return *probe;
    if (failure.empty()) failure = probes.last_failure();
  }
  refuse("an axis cannot be dynamic: ", failure,
         ". Read its size from a tensor, as x.size(0) does. ", kHowToLimitSizes,
         "; .dynamic_batch = false fixes the batch");
}

AxisSizes sweep_axes(ProbeSet& probes, AxisSizes base) {
  for (size_t axis = 0; axis < base.size(); ++axis) {
    AxisSweep(probes, base, axis).run();
    if (axis == 0 && base[0] > 1) base[0] = *accepted_sizes(probes, 0).upper_bound(1);
  }
  return base;
}

void add_scattered_sizes(ProbeSet& probes, const AxisSizes& base) {
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): exports must repeat.
  const Probe* last = probes.add(base);
  double spent = 0;
  for (int64_t bound = 24; bound < 640 && last != nullptr; bound += 24) {
    AxisSizes sizes(base.size());
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t most = std::min(bound, *accepted_sizes(probes, axis).rbegin());
      sizes[axis] = round_up(most - static_cast<int64_t>(random() % most), unit_of(probes, axis));
    }
    const double cost = last->cost_at(sizes);
    if (spent + cost > 4 * kAffordable) continue;
    const Probe* probe = probes.add(sizes);
    spent += probe == nullptr ? cost : probe->trace.cost;
    if (probe != nullptr && probe->trace.cost > last->trace.cost) last = probe;
  }
}

void add_fresh_sizes(ProbeSet& probes, const AxisSizes& base, bool is_for_proof) {
  std::vector<std::set<int64_t>> used;
  used.reserve(base.size());
  for (size_t axis = 0; axis < base.size(); ++axis) used.push_back(accepted_sizes(probes, axis));
  for (int added = 0, tries = 0; added < 2 && tries < 12; ++tries) {
    AxisSizes sizes = base;
    for (size_t axis = 0; axis < base.size(); ++axis) {
      const int64_t unit = unit_of(probes, axis);
      int64_t size = *used[axis].begin();
      while (used[axis].contains(size) || std::ranges::count(sizes, size) > 0) size += unit;
      used[axis].insert(size);
      // After some failures, the axes take turns, since one may have no size left.
      const bool has_turn = tries < 4 || tries % base.size() == axis;
      if (has_turn && probes.space().allows(axis, size)) sizes[axis] = size;
    }
    Probe* probe = probes.has_tried(sizes) ? nullptr : probes.add(sizes);
    if (probe == nullptr) continue;
    probe->is_for_proof = is_for_proof;
    ++added;
  }
}

std::set<int64_t> accepted_sizes(ProbeSet& probes, size_t axis) {
  std::set<int64_t> sizes;
  for (const Probe& probe : probes.all()) sizes.insert(probe.sizes[axis]);
  return sizes;
}

int64_t unit_of(ProbeSet& probes, size_t axis) {
  const std::set<int64_t> sizes = accepted_sizes(probes, axis);
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
}

}  // namespace firesteel::detail::exporting

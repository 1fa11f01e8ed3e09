#include <algorithm>

#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

// Connectionist temporal classification. A path walks over 2 L + 1 states: the labels, with blanks
// around them. All is in logarithms, shaped `[time, sample, state]`.
class Alignment {
 public:
  Alignment(const Lazy& scores, const Lazy& targets, IntArrayRef input_lengths,
            IntArrayRef target_lengths, int64_t blank) {
    require(scores.rank() == 3 && scores.numel() > 0 && scores.is_floating() &&
                scores.dtype() == opmath(scores.dtype()) && blank >= 0 && blank < scores.size(2) &&
                targets.is_integer(),
            "float or double scores of [time, sample, class], and a blank among the classes");
    const int64_t batch = scores.size(1);
    const bool is_padded = targets.rank() == 2;
    require(std::ssize(input_lengths) == batch && std::ssize(target_lengths) == batch &&
                (is_padded ? targets.size(0) == batch : targets.rank() == 1),
            "lengths and targets for each sample");
    const int64_t longest = is_padded ? targets.size(1) : std::ranges::max(target_lengths);
    Lazies durations;
    Lazies lengths;
    Lazies starts;
    int64_t start = 0;
    for (int64_t i = 0; i < batch; ++i) {
      require(input_lengths[i] > 0 && input_lengths[i] <= scores.size(0) &&
                  target_lengths[i] >= 0 && target_lengths[i] <= longest,
              "lengths in range");
      durations.push_back(input(input_lengths[i], c10::kInt));
      lengths.push_back(input(target_lengths[i], c10::kInt));
      starts.push_back(input(start, c10::kInt));
      start += is_padded ? longest : target_lengths[i];
    }
    require(start == targets.numel(), "as many targets as their lengths add up to");

    const Lazy state = iota({batch, 2 * longest + 1}, 1);
    const Lazy last = 2 * unsqueeze(stack(lengths, 0), 1);
    const Lazy listed = pad_dim(flatten(targets).to(c10::kInt), 0, 0, 0, 1);
    const Lazy label = where((state % 2 == 1) & (state < last),
                             take(listed, 0, unsqueeze(stack(starts, 0), 1) + state / 2), blank);
    const Shape all{scores.size(0), batch, state.size(1)};
    labels = broadcast_to(checked_positions(label, scores.size(2)), all);
    emissions = where(state <= last, take_along(scores, 2, labels), -kInfinity);
    can_skip_to_ = label != pad_dim(label, blank, 1, 2, -2);
    is_first_ = state <= 1;
    is_final_ = (state == last) | (state == last - 1);
    remaining = along(stack(durations, 0), 1, 3) - 1 - iota({scores.size(0), 1, 1}, 0);
  }

  Lazy alpha() const {
    return sweep(false, [&](const Lazy& time, const Lazy& before) {
      const Lazy skipped = where(can_skip_to_, shifted(before, 2), -kInfinity);
      return where(time == 0, only(is_first_),
                   log_add_exp(log_add_exp(before, shifted(before, 1)), skipped));
    });
  }

  Lazy beta() const {
    return sweep(true, [&](const Lazy& time, const Lazy& after) {
      const Lazy skipped = shifted(where(can_skip_to_, after, -kInfinity), -2);
      return where(at_time(remaining, time) == 0, only(is_final_),
                   log_add_exp(log_add_exp(after, shifted(after, -1)), skipped));
    });
  }

  Lazy loss(const Lazy& alphas) const {
    return -reduce(where(is_final_ & (remaining == 0), alphas, -kInfinity), -kInfinity, {0, 2},
                   log_add_exp);
  }

  Lazy labels;
  Lazy emissions;
  Lazy remaining;  // The steps after each one that its sample still has.

 private:
  static Lazy shifted(const Lazy& row, int64_t by) { return pad_dim(row, -kInfinity, 1, by, -by); }
  Lazy only(const Lazy& allowed) const {
    return where(allowed, constant(0, emissions.dtype()), -kInfinity);
  }
  static Lazies corner(const Lazy& time) { return {time, zeros_like(time), zeros_like(time)}; }
  static Lazy at_time(const Lazy& x, const Lazy& time) {
    return squeeze(dynamic_slice(x, corner(time), {1, x.size(1), x.size(2)}), 0);
  }

  Lazy sweep(bool backward, Combiner arrive) const {
    const int64_t steps = emissions.size(0);
    const Lazy nothing = full_like(emissions, -kInfinity);
    return while_loop(
        {constant(0, c10::kInt), select(nothing, 0, 0), nothing},
        [&](const Lazies& state) { return state[0] < steps; },
        [&](const Lazies& state) {
          const Lazy time = backward ? steps - 1 - state[0] : state[0];
          const Lazy row = arrive(time, state[1]) + at_time(emissions, time);
          return Lazies{state[0] + 1, row,
                        dynamic_update_slice(state[2], unsqueeze(row, 0), corner(time))};
        })[2];
  }

  Lazy can_skip_to_;
  Lazy is_first_;
  Lazy is_final_;
};

}  // namespace

void lower_ctc(Lowerings& ops) {
  ops.add("_ctc_loss", [](Arg scores, Arg targets, IntList input_lengths, IntList target_lengths,
                          int64_t blank, Unused) {
    const Alignment alignment(scores, targets, input_lengths, target_lengths, blank);
    const Lazy alpha = alignment.alpha();
    return Lazies{alignment.loss(alpha), transpose(alpha, 0, 1)};
  });
  ops.add("_ctc_loss_backward", [](Arg grad, Arg scores, Arg targets, IntList input_lengths,
                                   IntList target_lengths, Arg loss, Arg alpha, int64_t blank,
                                   bool zero_infinity) {
    const Alignment alignment(scores, targets, input_lengths, target_lengths, blank);
    const Lazy losses = along(loss, 1, 3);
    const Lazy through = transpose(alpha, 0, 1) + alignment.beta() - alignment.emissions + losses;
    const Lazy shares = where(alignment.emissions == -kInfinity, 0, exp(through));
    const Lazy slope =
        exp(scores) - put_along(zeros_like(scores), 2, alignment.labels, shares, add_up);
    const Lazy unused = (alignment.remaining < 0) | (is_inf(losses) & zero_infinity);
    return where(unused, 0, where(is_inf(losses), kNan, slope) * along(grad, 1, 3));
  });
}

}  // namespace firesteel::detail::xla

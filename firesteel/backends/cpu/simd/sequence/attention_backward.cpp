// The gradients of a head's keys and values are summed in a thread's own memory. If several threads
// share that head, the first writes its sums, and the others' are added in order at the end.

#include "firesteel/backends/cpu/simd/sequence/attention_blocks.h"

namespace FIRESTEEL_SIMD {
namespace {

/// One thread's part of the backward pass.
class BackwardAttention {
 public:
  static int64_t room_for(const Attention& task) {
    const int64_t width = whole_vectors(task.width);
    return (2 * kRunOfKeys + 5 * width) * kStripWidth + 6 * task.keys * width;
  }

  BackwardAttention(const Attention& task, float* room, Range strips)
      : task_(task),
        strips_(strips),
        together_(QueryStrip::count_for_key_head(task)),
        width_(whole_vectors(task.width)),
        head_size_(task.keys * width_),
        weights_(room),
        score_gradients_(weights_ + kRunOfKeys * kStripWidth),
        queries_(score_gradients_ + kRunOfKeys * kStripWidth),
        out_gradients_(queries_ + width_ * kStripWidth),
        query_gradients_(out_gradients_ + width_ * kStripWidth),
        query_rows_(query_gradients_ + width_ * kStripWidth),
        out_gradient_rows_(query_rows_ + width_ * kStripWidth),
        copies_(out_gradient_rows_ + width_ * kStripWidth),
        own_sums_(copies_ + 2 * head_size_),
        shared_sums_(own_sums_ + 2 * head_size_) {}

  void run() {
    fill(query_rows_, 2 * width_ * kStripWidth, 0);
    for (int64_t number = strips_.begin; number < strips_.end; ++number) {
      const QueryStrip strip(task_, number);
      if (number == strips_.begin || number % together_ == 0) {
        keys_ = strip.gathered(task_.key, copies_);
        values_ = strip.gathered(task_.value, copies_ + head_size_);
        sums_ = number % together_ == 0 ? own_sums_ : shared_sums_;
        fill(sums_, 2 * head_size_, 0);
      }
      strip.look_ahead(number, strips_.end,
                       {&task_.query_gradient, &task_.out, &task_.out_gradient, &task_.query},
                       {&task_.key_gradient, &task_.value_gradient, &task_.key, &task_.value});
      strip.queries > kLanes ? take<2>(strip) : take<1>(strip);
      if (sums_ == own_sums_ && (number + 1 == strips_.end || (number + 1) % together_ == 0)) {
        write_sums(strip.of_keys(task_.key_gradient), sums_);
        write_sums(strip.of_keys(task_.value_gradient), sums_ + head_size_);
      }
    }
  }

  /// Adds the sums of a head that an earlier thread began.
  void add_shared_sums() const {
    if (strips_.begin % together_ == 0) return;
    const QueryStrip strip(task_, strips_.begin);
    for (int64_t i = 0; i < task_.keys; ++i) {
      const float* const row = shared_sums_ + i * width_;
      add_to(strip.of_keys(task_.key_gradient)[i], row, task_.width);
      add_to(strip.of_keys(task_.value_gradient)[i], row + head_size_, task_.width);
    }
  }

 private:
  /// What the softmax and its gradient need to know of each query.
  struct QueryNumbers {
    float log_sums[kStripWidth] = {};
    float shares[kStripWidth] = {};
    float means[kStripWidth] = {};  ///< Of the weights' gradients, under the weights.
  };

  void write_sums(HeadRows to, const float* sums) const {
    copy_matrix({sums, width_, 1}, task_.keys, task_.width, to.data, to.stride);
  }

  QueryNumbers numbers_of(const QueryStrip& strip) const {
    QueryNumbers numbers;
    const HeadRows out = strip.of_queries(task_.out);
    const HeadRows log_sums = strip.of_queries(task_.log_sum);
    for (int64_t i = 0; i < strip.queries; ++i) {
      const float* const gradient = out_gradient_rows_ + i * width_;
      numbers.log_sums[i] = *log_sums[i];
      if (task_.kept != nullptr) numbers.shares[i] = *strip.of_queries(task_.share)[i];
      numbers.means[i] =
          sum_over(task_.width, [&](auto at) { return at.load(out[i]) * at.load(gradient); });
    }
    return numbers;
  }

  /// From scores to weights, and from the weights' gradients to those of the scores.
  void differentiate(const QueryStrip& strip, Range run, const QueryNumbers& numbers,
                     int64_t lane) const {
    float* const weights = weights_;
    float* const gradients = score_gradients_;
    const Vec scale = broadcast(task_.scale);
    const Vec log_sum = load(numbers.log_sums + lane);
    const Vec mean = load(numbers.means + lane);
    if (task_.kept == nullptr) {
      for (int64_t key = 0; key < run.end - run.begin; ++key) {
        const Whole at{key * kStripWidth + lane};
        const Vec weight = exp(at.load(weights) - log_sum);
        at.store(weights, weight);
        at.store(gradients, (at.load(gradients) - mean) * scale * weight);
      }
      return;
    }
    const Vec share = load(numbers.shares + lane);
    const Vec kept_factor = broadcast(task_.kept_factor);
    strip.for_each_kept(run, lane, [=](Whole at, Mask is_kept) {
      const Vec weight = exp(at.load(weights) - log_sum) * share;
      const Vec factor = hn::IfThenElseZero(is_kept, kept_factor);
      at.store(weights, weight * factor);
      at.store(gradients, (at.load(gradients) * factor - mean) * scale * weight);
    });
  }

  /// For each key of the run, adds the queries' rows to its sum, with that key's weights.
  void spread(const QueryStrip& strip, Range run, const float* weights, const float* rows,
              float* sums) const {
    StripProduct product{run.end - run.begin,
                         strip.queries,
                         {weights, kStripWidth, 1},
                         rows,
                         sums + run.begin * width_,
                         width_,
                         true};
    for (int64_t left = width_; left > 0; left -= kStripWidth) {
      left > kLanes ? multiply_strip<2>(product, strip.ahead)
                    : multiply_strip<1>(product, strip.ahead);
      product.b += kStripWidth;
      product.out += kStripWidth;
    }
  }

  template <int kVectors>
  void take(const QueryStrip& strip) const {
    copy_matrix(strip.of_queries(task_.query).from(0), strip.queries, task_.width, query_rows_,
                width_);
    copy_matrix(strip.of_queries(task_.out_gradient).from(0), strip.queries, task_.width,
                out_gradient_rows_, width_);
    const QueryNumbers numbers = numbers_of(strip);
    strip.scaled_to_lanes({query_rows_, width_}, queries_);
    strip.to_lanes({out_gradient_rows_, width_}, out_gradients_);
    strip.for_each_run([&](Range run) {
      strip.score<kVectors>(keys_, run, queries_, weights_);
      strip.pair_up<kVectors>(values_, run, out_gradients_, score_gradients_, false);
      for (int i = 0; i < kVectors; ++i) differentiate(strip, run, numbers, i * kLanes);
      strip.mix<kVectors>(keys_, run, score_gradients_, query_gradients_);
      spread(strip, run, score_gradients_, query_rows_, sums_);
      spread(strip, run, weights_, out_gradient_rows_, sums_ + head_size_);
    });
    strip.from_lanes(query_gradients_, strip.of_queries(task_.query_gradient));
  }

  const Attention& task_;
  Range strips_;
  int64_t together_;
  int64_t width_;  // In whole vectors.
  int64_t head_size_;
  // With a lane for each query.
  float* weights_;
  float* score_gradients_;
  float* queries_;
  float* out_gradients_;
  float* query_gradients_;
  // With a row for each query.
  float* query_rows_;
  float* out_gradient_rows_;
  // For the keys, and then for the values.
  float* copies_;
  float* own_sums_;
  float* shared_sums_;
  float* sums_ = nullptr;
  HeadRows keys_{};
  HeadRows values_{};
};

}  // namespace

void attend_backward(const Attention& task) {
  const int64_t room = BackwardAttention::room_for(task);
  const int shares = shares_for_attention(task, 5, room);
  const Scratch memory(shares * room);
  const auto part = [&](int share) {
    return BackwardAttention(task, memory.data + share * room,
                             part_of(QueryStrip::count_in(task), share, shares));
  };
  for_each_share(shares, [&](int share) { part(share).run(); });
  for (int share = 1; share < shares; ++share) part(share).add_shared_sums();
}

}  // namespace FIRESTEEL_SIMD

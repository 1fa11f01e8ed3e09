#include "firesteel/backends/cpu/simd/loops/functions.h"
#include "firesteel/backends/cpu/simd/sequence/attention_blocks.h"

namespace FIRESTEEL_SIMD {
namespace {

/// The softmax of a vector of queries, over the runs of keys so far.
struct RunningSoftmax {
  /// Turns the scores into weights, and returns the factor that the earlier weights now need.
  Vec take(float* scores, int64_t keys) {
    Vec even = largest;
    Vec odd = load(scores + (keys - 1) * kStripWidth);
    for (int64_t key = 0; key + 1 < keys; key += 2) {
      even = hn::Max(even, load(scores + key * kStripWidth));
      odd = hn::Max(odd, load(scores + (key + 1) * kStripWidth));
    }
    const Vec before = largest;
    largest = hn::Max(even, odd);
    const Vec shift = offset();
    Vec added = zeros();
    for (int64_t key = 0; key < keys; ++key) {
      const Vec weight = exp(load(scores + key * kStripWidth) - shift);
      store(scores + key * kStripWidth, weight);
      added += weight;
    }
    const Vec factor = exp(before - shift);
    sum = sum * factor + added;
    return factor;
  }

  // A query that sees no key has weights of 0, as in LibTorch.
  Vec offset() const { return zero_if(largest == broadcast(-kInfinity), largest); }
  Vec total() const { return select(sum == zeros(), broadcast(1), sum); }

  Vec largest = broadcast(-kInfinity);
  Vec sum = zeros();
};

void scale_lanes(float* strip, int64_t rows, Vec factor) {
  for (int64_t i = 0; i < rows; ++i, strip += kStripWidth) store(strip, load(strip) * factor);
}

/// One thread's part of the forward pass.
class ForwardAttention {
 public:
  static int64_t room_for(const Attention& task) {
    return (kRunOfKeys + 2 * task.width) * kStripWidth + 2 * whole_vectors(task.keys * task.width);
  }

  ForwardAttention(const Attention& task, float* room)
      : task_(task),
        scores_(room),
        queries_(scores_ + kRunOfKeys * kStripWidth),
        out_(queries_ + task.width * kStripWidth),
        copies_(out_ + task.width * kStripWidth) {}

  void run(Range strips) {
    const int64_t together = QueryStrip::count_for_key_head(task_);
    for (int64_t number = strips.begin; number < strips.end; ++number) {
      const QueryStrip strip(task_, number);
      if (number == strips.begin || number % together == 0) {
        keys_ = strip.gathered(task_.key, copies_);
        values_ = strip.gathered(task_.value, copies_ + whole_vectors(task_.keys * task_.width));
      }
      strip.look_ahead(number, strips.end, {&task_.out, &task_.query}, {&task_.key, &task_.value});
      strip.queries > kLanes ? take<2>(strip) : take<1>(strip);
    }
  }

 private:
  template <int kVectors>
  void take(const QueryStrip& strip) const {
    strip.scaled_to_lanes(strip.of_queries(task_.query), queries_);
    RunningSoftmax softmaxes[kVectors];
    strip.for_each_run([&](Range run) {
      strip.score<kVectors>(keys_, run, queries_, scores_);
      for (int i = 0; i < kVectors; ++i) {
        const Vec factor = softmaxes[i].take(scores_ + i * kLanes, run.end - run.begin);
        if (run.begin > 0) scale_lanes(out_ + i * kLanes, task_.width, factor);
        if (task_.kept == nullptr) continue;
        strip.for_each_kept(run, i * kLanes, [scores = scores_](Whole at, Mask is_kept) {
          at.store(scores, hn::IfThenElseZero(is_kept, at.load(scores)));
        });
      }
      strip.mix<kVectors>(values_, run, scores_, out_);
    });
    const bool drops = task_.kept != nullptr;
    float log_sums[kStripWidth];
    float shares[kStripWidth];
    for (int i = 0; i < kVectors; ++i) {
      const Vec share = 1 / softmaxes[i].total();
      const Vec offset = softmaxes[i].offset();
      scale_lanes(out_ + i * kLanes, task_.width, share * task_.kept_factor);
      store(log_sums + i * kLanes, drops ? offset : offset + log(softmaxes[i].total()));
      store(shares + i * kLanes, share);
    }
    strip.from_lanes(out_, strip.of_queries(task_.out));
    const auto put = [&](const float* lanes, HeadRows to) {
      for (int64_t i = 0; i < strip.queries; ++i) *to[i] = lanes[i];
    };
    put(log_sums, strip.of_queries(task_.log_sum));
    if (drops) put(shares, strip.of_queries(task_.share));
  }

  const Attention& task_;
  float* scores_;
  float* queries_;
  float* out_;
  float* copies_;
  HeadRows keys_{};
  HeadRows values_{};
};

}  // namespace

void attend(const Attention& task) {
  const int64_t room = ForwardAttention::room_for(task);
  const int shares = shares_for_attention(task, 2, room);
  const Scratch memory(shares * room);
  for_each_share(shares, [&](int share) {
    ForwardAttention(task, memory.data + share * room)
        .run(part_of(QueryStrip::count_in(task), share, shares));
  });
}

}  // namespace FIRESTEEL_SIMD

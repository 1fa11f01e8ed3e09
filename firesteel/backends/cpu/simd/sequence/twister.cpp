// LibTorch's generator is a Mersenne Twister. A word of it depends only on words that lie at least
// 227 places back, so a vector of them can be made at once.

#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {
namespace {

using WordTag = hn::FixedTag<uint32_t, kLanes>;
using Words = hn::Vec<WordTag>;
constexpr WordTag kWordLanes;

Words each_word(uint32_t word) { return hn::Set(kWordLanes, word); }
Words load_words(const uint32_t* from) { return hn::LoadU(kWordLanes, from); }

/// What the generator gives for these words of its state.
Words tempered(Words y) {
  y = y ^ hn::ShiftRight<11>(y);
  y = y ^ (hn::ShiftLeft<7>(y) & each_word(0x9d2c5680));
  y = y ^ (hn::ShiftLeft<15>(y) & each_word(0xefc60000));
  return y ^ hn::ShiftRight<18>(y);
}

/// The words of a twister's states, one state after another.
class WordStream {
 public:
  static constexpr int64_t kMostTaken = 1024;

  explicit WordStream(Twister& twister) : twister_(twister), next_(twister.used) {
    __builtin_memcpy(words_, twister.words, sizeof(twister.words));
  }
  ~WordStream() {
    __builtin_memcpy(twister_.words, words_ + end_ - kState, sizeof(twister_.words));
    twister_.used = next_ - (end_ - kState);
  }
  WordStream(const WordStream&) = delete;
  WordStream& operator=(const WordStream&) = delete;

  /// The next words, after which two more vectors can be read.
  const uint32_t* take(int64_t count) {
    if (end_ + count + kState > kRoom) {
      __builtin_memmove(words_, words_ + end_ - kState, sizeof(twister_.words));
      next_ -= end_ - kState;
      end_ = kState;
    }
    for (next_ += count; end_ < next_; end_ += kState) twist(words_ + end_ - kState);
    return words_ + next_ - count;
  }

 private:
  static constexpr int64_t kState = Twister::kWords;
  static constexpr int64_t kRoom = 8 * kState;

  /// Appends the next state.
  static void twist(uint32_t* state) {
    for (int64_t i = 0; i < kState; i += kLanes) {
      const Words next = load_words(state + i + 1);
      const Words top = each_word(0x80000000);
      const Words joined = (load_words(state + i) & top) | hn::AndNot(top, next);
      const Words odd = hn::IfThenElseZero(hn::TestBit(next, each_word(1)), each_word(0x9908b0df));
      hn::StoreU(load_words(state + i + 397) ^ hn::ShiftRight<1>(joined) ^ odd, kWordLanes,
                 state + i + kState);
    }
  }

  Twister& twister_;
  int64_t next_;
  int64_t end_ = kState;
  alignas(64) uint32_t words_[kRoom + 2 * kLanes] = {};
};

/// LibTorch makes a fraction of 53 bits from two words, and compares it with the probability.
class MaskThreshold {
 public:
  explicit MaskThreshold(double probability) {
    const auto limit = static_cast<uint64_t>(__builtin_ceil(probability * 0x1p53));
    high_ = hn::Set(kInts, static_cast<int32_t>(limit >> 32U));
    low_ = each_word(static_cast<uint32_t>(limit));
  }

  FIRESTEEL_INLINE Mask is_above(const uint32_t* pairs) const {
    const Words first = load_words(pairs);
    const Words second = load_words(pairs + kLanes);
    const Ints high = hn::BitCast(
        kInts, tempered(hn::ConcatEven(kWordLanes, second, first)) & each_word(0x1fffff));
    const Mask is_less = hn::RebindMask(kFloats, high < high_);
    if (hn::AllFalse(kInts, high == high_)) [[likely]]
      return is_less;
    const Words low = tempered(hn::ConcatOdd(kWordLanes, second, first));
    return hn::Or(is_less, hn::And(hn::RebindMask(kFloats, high == high_),
                                   hn::RebindMask(kFloats, low < low_)));
  }

 private:
  Ints high_;
  Words low_;
};

}  // namespace

void draw_uniform(const RandomFill& task) {
  WordStream stream(*task.twister);
  for (int64_t first = 0; first < task.size; first += WordStream::kMostTaken) {
    const int64_t count = min(WordStream::kMostTaken, task.size - first);
    const uint32_t* const words = stream.take(count);
    for_each_vector(count, [words, out = task.out + first](auto at) {
      const Words bits = tempered(load_words(words + at.index)) & each_word(0xffffff);
      at.store(out, hn::ConvertTo(kFloats, hn::BitCast(kInts, bits)) * 0x1p-24F);
    });
  }
}

void draw_mask(const RandomFill& task) {
  constexpr int64_t kMost = WordStream::kMostTaken / 2;
  const MaskThreshold threshold(task.probability);
  WordStream stream(*task.twister);
  for (int64_t first = 0; first < task.size; first += kMost) {
    const int64_t count = min(kMost, task.size - first);
    const uint32_t* const words = stream.take(2 * count);
    if (task.out != nullptr) {
      for_each_vector(count, [&, out = task.out + first](auto at) {
        at.store(out, hn::IfThenElseZero(threshold.is_above(words + 2 * at.index), broadcast(1)));
      });
      continue;
    }
    uint8_t* const bits = task.bits + first / 8;
    for (int64_t i = 0; i < count; i += kLanes) {
      const uint8_t before = i % 8 == 0 ? 0 : bits[i / 8];
      hn::StoreMaskBits(kFloats, threshold.is_above(words + 2 * i), bits + i / 8);
      // Four lanes fill half of a byte.
      if (i % 8 != 0) bits[i / 8] = before | bits[i / 8] << 4U;
    }
  }
}

}  // namespace FIRESTEEL_SIMD

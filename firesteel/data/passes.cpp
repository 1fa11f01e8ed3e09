#include "firesteel/data/passes.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <limits>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"

namespace firesteel::detail {

namespace {

/// The places in a pass of one share of a batch. The first shares are the longer. Batch norm
/// refuses one sample, so a short last batch goes to fewer ranks where the others have two for
/// each.
struct BatchPlaces {
  BatchPlaces(const DataPass& pass, int64_t batch) : first(batch * pass.batch_size) {
    if (batch >= pass.batches) {
      fail("loader", "expected a batch below ", pass.batches, ", got ", batch);
    }
    length = std::min(pass.samples - first, pass.batch_size);
    const int64_t shares = pass.batch_size >= 2 * pass.shares
                               ? std::clamp<int64_t>(length / 2, 1, pass.shares)
                               : pass.shares;
    const int64_t longer = length % shares;
    own_length = pass.share < shares ? length / shares + (pass.share < longer ? 1 : 0) : 0;
    if (own_length == 0) return;
    first += length / shares * pass.share + std::min<int64_t>(pass.share, longer);
    length = own_length;
  }

  int64_t first;  ///< With `length`, the share or its stand-in.
  int64_t length;
  int64_t own_length;
};

// Each rank has a default generator of its own. A sampler that draws from it draws again, from one
// that is the same on all.
std::vector<int64_t> draw_alike_on_all_ranks(const Sampler& sampler, int64_t length,
                                             Random random) {
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor own = generator_state(generator);
  Random first = random;
  std::vector<int64_t> order = sampler.draw(length, first);
  if (generator_state(generator).equal(own)) return order;
  const auto restore = c10::make_scope_exit([&] { set_generator_state(generator, own); });
  set_generator_state(generator, generator_state(first.generator()));
  return sampler.draw(length, random);
}

}  // namespace

std::vector<int64_t> DataPass::indices(int64_t batch) const {
  const BatchPlaces places(*this, batch);
  std::vector<int64_t> found(places.length);
  for (int64_t i = 0; i < places.length; ++i) found[i] = index_at(places.first + i);
  return found;
}

void DataPass::announce(int64_t batch) const {
  if (!has_peers()) return;
  StepContext::to_change().batch_weight = static_cast<double>(BatchPlaces(*this, batch).own_length);
}

Random DataPass::random(int64_t batch, int64_t slot) const {
  return Random(seed, {number, BatchPlaces(*this, batch).first + slot});
}

void Passes::choose_sampler(bool shuffle, const std::optional<Sampler>& sampler) {
  set_batch_size(batch_size_);
  if (length_ < 0) fail(owner_, "expected a size of at least 0, got ", length_);
  if (shuffle && sampler) fail(owner_, "expected shuffle or a sampler, got both");
  sampler_ = sampler ? *sampler : shuffle ? random_sampler() : sequential_sampler();
  if (!sampler_.draw || samples() < 0) {
    fail(owner_, "expected a sampler with a draw function and a count of at least 0");
  }
}

void Passes::set_batch_size(int64_t batch_size) {
  if (batch_size < 1) fail(owner_, "expected a batch_size of at least 1, got ", batch_size);
  batch_size_ = batch_size;
}

int64_t Passes::batches() const { return batches(batch_size_); }

int64_t Passes::batches(int64_t batch_size) const {
  return samples() / batch_size + (!drop_last_ && samples() % batch_size != 0 ? 1 : 0);
}

bool Passes::is_shared() const {
  return (share_next_ || sharding_ == Sharding::always) && sharding_ != Sharding::never &&
         has_peers();
}

// The ranks may have different seeds, and one may have begun a pass by itself.
void Passes::agree_on_order() {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const bool first = distributed::get_rank() == 0;
  const auto [seed, begun, longest, minus_shortest] =
      agree(concat("the start of a pass of a ", owner_, " with a batch size of ", batch_size_),
            {first ? static_cast<int64_t>(seed_) : kLeast, first ? begun_ : 0, length_, -length_});
  if (longest != -minus_shortest) {
    share_next_ = false;
    fail(owner_, "expected the same data on every rank, to be shared out, but got from ",
         -minus_shortest, " to ", longest, " samples; if each rank has data of its own, set",
         " .sharding = Sharding::never");
  }
  seed_ = seed;
  begun_ = begun;
}

std::function<int64_t(int64_t)> Passes::draw_order() const {
  constexpr int64_t kLongestTable = int64_t{1} << 24;
  Random random(seed_, {begun_});
  // The sequential order is the same either way.
  if (sampler_.draw_lazily && std::max(length_, samples()) > kLongestTable &&
      (is_lazy_ || sampler_.name == "sequential")) {
    return sampler_.draw_lazily(length_, random);
  }
  std::vector<int64_t> order = has_peers() && sharding_ != Sharding::never
                                   ? draw_alike_on_all_ranks(sampler_, length_, random)
                                   : sampler_.draw(length_, random);
  if (std::ssize(order) != samples()) {
    fail(owner_, "expected ", samples(), " indices from the sampler '", sampler_.name, "', got ",
         order.size(), "; set its count");
  }
  for (const int64_t index : order) {
    if (index < 0 || index >= length_) {
      fail(owner_, "expected indices below ", length_, " from the sampler '", sampler_.name,
           "', got ", index);
    }
  }
  return [order = std::move(order)](int64_t place) { return order[place]; };
}

std::shared_ptr<const DataPass> Passes::next() {
  if (is_shared()) agree_on_order();
  ++begun_;
  pass_batch_size_ = batch_size_;
  return current(0);
}

std::shared_ptr<const DataPass> Passes::current(int64_t batch) {
  const bool split = is_shared() && !sampler_.is_one_share;
  share_next_ = false;
  if (begun_ == 0) {
    begun_ = 1;
    pass_batch_size_ = batch_size_;
  }
  const int64_t count = batches(pass_batch_size_);
  if (batch < 0 || batch > count) {
    fail(owner_ + "::resume_at", "expected an index from 0 to ", count, ", got ", batch);
  }
  const auto end_pass = [announces = has_peers()](const DataPass* pass) {
    if (announces) StepContext::to_change().batch_weight = 1;
    delete pass;
  };
  return {
      new DataPass{draw_order(), samples(), pass_batch_size_, count, seed_, begun_,
                   split ? distributed::get_world_size() : 1, split ? distributed::get_rank() : 0},
      end_pass};
}

Dict Passes::state_dict() const {
  return {{"length", length_},
          {"batch_size", given_batch_size_},
          {"drop_last", drop_last_},
          {"sampler", sampler_.name},
          {"samples", samples()},
          {"seed", static_cast<int64_t>(seed_)},
          {"passes", begun_},
          {"pass_batch_size", pass_batch_size_},
          {"next_batch_size", batch_size_},
          {"lazy", is_lazy_},
          {"splits", sharding_ != Sharding::never && !sampler_.is_one_share}};
}

void Passes::load_state_dict(const Dict& state) {
  const std::string where = owner_ + "::load_state_dict";
  const Dict own = state_dict();
  for (const auto& [key, meaning] : {std::pair{"length", "the data's length"},
                                     {"batch_size", "the batch size"},
                                     {"drop_last", "drop_last"},
                                     {"sampler", "the order"},
                                     {"samples", "the number of samples in a pass"}}) {
    if (concat(state.at(key)) != concat(own.at(key))) {
      fail(where, meaning, " was ", state.at(key), " in the saved run and is ", own.at(key),
           " here; use the same, or start a new run");
    }
  }
  const auto seed = state.get<uint64_t>("seed");
  const auto begun = state.get<int64_t>("passes");
  const auto pass_batch_size = state.get<int64_t>("pass_batch_size");
  if (begun < 0 || pass_batch_size < 1) fail(where, "the saved state is corrupt: ", state);
  set_batch_size(state.get<int64_t>("next_batch_size"));
  seed_ = seed;
  begun_ = begun;
  pass_batch_size_ = pass_batch_size;
  is_lazy_ = state.contains("lazy") && state.get<bool>("lazy");
}

void Passes::follow(const Dict& state) {
  if (has_given_seed_ && seed_ != state.get<uint64_t>("seed")) return;
  seed_ = state.get<uint64_t>("seed");
  begun_ = state.get<int64_t>("passes");
  pass_batch_size_ = state.get<int64_t>("pass_batch_size");
}

}  // namespace firesteel::detail

#include "firesteel/data/passes.h"

#include <algorithm>

#include "firesteel/core/error.h"

namespace firesteel::detail {

std::span<const int64_t> Pass::indices(int64_t batch) const {
  if (batch >= batches) fail("loader", "expected a batch below ", batches, ", got ", batch);
  const std::span rest = std::span(order).subspan(batch * batch_size);
  return rest.first(std::min(std::ssize(rest), batch_size));
}

Random Pass::random(int64_t batch, int64_t slot) const {
  return Random(seed, {number, batch * batch_size + slot});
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

std::shared_ptr<const Pass> Passes::next() {
  ++begun_;
  pass_batch_size_ = batch_size_;
  return current(0);
}

std::shared_ptr<const Pass> Passes::current(int64_t batch) {
  if (begun_ == 0) {
    begun_ = 1;
    pass_batch_size_ = batch_size_;
  }
  const int64_t count = batches(pass_batch_size_);
  if (batch < 0 || batch > count) {
    fail(owner_ + "::resume_at", "expected an index from 0 to ", count, ", got ", batch);
  }
  Random random(seed_, {begun_});
  std::vector<int64_t> order = sampler_.draw(length_, random);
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
  return std::make_shared<Pass>(Pass{std::move(order), pass_batch_size_, count, seed_, begun_});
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
          {"next_batch_size", batch_size_}};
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
}

}  // namespace firesteel::detail

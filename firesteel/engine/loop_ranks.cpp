// How the loops of several ranks or hosts keep in step: they run the same iterations, and stop
// together.

#include <algorithm>

#include "firesteel/core/tensors/same_value.h"
#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/engine/loop.h"
#include "firesteel/engine/saving/migration.h"
#include "firesteel/engine/saving/rank_shares.h"

namespace firesteel::detail {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<Clock::rep> agreed_time = 0;

[[noreturn]] void refuse_mid_epoch() {
  fail("Engine::run",
       "another number of ranks saved this run in mid-epoch, and each rank reads data of its own,",
       " so samples would repeat or be left out; resume on the saved number of ranks until the",
       " epoch ends");
}

// Whether each epoch of a saved run was one pass over data that no loader split among the ranks.
bool passes_over_own_data(const Dict& state) {
  const Dict& data = state.get<Dict>("data");
  if (state.get<bool>("epoch_length_given") || data.get<bool>("replaced")) return false;
  const Value& own = data.at("state");
  if (own.kind() != Value::Kind::dict || !own.as<Dict>().contains("passes")) return true;
  return own.as<Dict>().contains("splits") && !own.as<Dict>().get<bool>("splits");
}

bool is_between_epochs(const Dict& state) {
  if (state.get<std::string>("next") != "iteration") return !state.get<bool>("epoch_cut");
  const Value& done = state.at("iteration_in_epoch");
  return done.as<int64_t>() == 0 || same_values(done, state.at("epoch_length"));
}

// Another number of ranks has shares of another length, and its next epoch is a pass over those.
void open_to_any_length(Dict& state) {
  Dict data = state.get<Dict>("data");
  data["any_length"] = true;
  data["in_pass"] = false;
  data["dry"] = false;
  data["position"] = 0;
  state["data"] = std::move(data);
  state["epoch_length"] = Value();
  if (state.get<std::string>("next") == "iteration" && state.get<int64_t>("iteration_in_epoch") > 0)
    state["next"] = "epoch_completed";
}

Clock::rep own_time() {
  static const Clock::time_point began = Clock::now();
  return (Clock::now() - began).count();
}

}  // namespace

Clock::time_point agreed_now() { return Clock::time_point(Clock::duration(agreed_time)); }

std::optional<int64_t> Loop::agree_on_data(const Source* source) {
  shared_ = has_peers() && (when_idle_ || (source != nullptr && source->asks_to_be_shared()));
  const std::optional<int64_t> size = source != nullptr ? source->size() : std::nullopt;
  if (!shared_) return size;
  const auto [longest, minus_shortest, any_unsized, unused] =
      agree("the start of a run", {size.value_or(0), -size.value_or(0), size ? 0 : 1});
  even_ = any_unsized == 0 && longest == -minus_shortest;
  return any_unsized != 0 ? std::nullopt : std::optional(longest);
}

void Loop::agree_on_requests(std::string_view what, Next next) {
  if (!decides_with_others()) return;
  const uint8_t asked = requests_.exchange(0);
  const Agreement own{asked & kTerminate, asked & kTerminateEpoch, asked & kInterrupt, own_time()};
  with_hosts_ ? vote_with_hosts(what, own, next) : accept(agree(what, own));
}

void Loop::accept(const Agreement& agreed) {
  const auto [terminate, terminate_epoch, interrupt, time] = agreed;
  agreed_requests_ |= terminate | terminate_epoch | interrupt;
  agreed_time = std::max(agreed_time.load(), time);
}

bool Loop::fetch_shared() {
  const ContextScope announced(&StepContext::batch_weight, 1.0);
  const bool fetched = cursor_.next();
  const bool any = even_ ? fetched : agree("the fetch of a batch", {fetched ? 1 : 0})[0] != 0;
  if (any && !fetched && when_idle_ != WhenIdle::skip && !cursor_.keep_last_batch()) {
    fail("Engine::run", "expected data with at least one batch on every rank, but rank ",
         distributed::get_rank(), " has none");
  }
  if (any) state_.batch_weight = fetched ? distributed::batch_weight() : 0;
  return any;
}

void Loop::require_place_on_these_ranks() {
  const std::optional<bool> was_shared = std::exchange(shared_by_other_ranks_, std::nullopt);
  if (was_shared && (*was_shared || shared_) && cursor_.is_inside_pass() &&
      !cursor_.splits_batches())
    refuse_mid_epoch();
}

// Before the data's length is compared, which would be refused without naming the cause.
void Loop::require_loadable_on_these_ranks(const Dict& state) const {
  if (is_running() && state.contains("from_other_ranks") &&
      (shared_ || state.get<bool>("shared")) && passes_over_own_data(state) &&
      !is_between_epochs(state) && state.get<Dict>("data").get<bool>("in_pass"))
    refuse_mid_epoch();
}

Dict Loop::merge_ranks(const Dict& first, const std::vector<Dict>& shares) {
  const Dict whole = migrate_engine_state(first);
  std::vector<Dict> own;
  std::ranges::transform(shares, std::back_inserter(own), migrate_engine_state);
  Dict tracked;
  for (const auto& [key, state] : whole.get<Dict>("tracked")) {
    std::vector<Dict> parts;
    for (const Dict& share : own) {
      if (const Value* part = share.get<Dict>("tracked").find(key))
        parts.push_back(part->as<Dict>(key));
    }
    tracked[key] = pack_shares(state.as<Dict>(key), parts);
  }
  Dict merged = own.empty() ? whole : own.front();
  merged["tracked"] = std::move(tracked);
  merged["owners"] = whole.at("owners");
  merged["from_other_ranks"] = true;
  if (passes_over_own_data(merged) && is_between_epochs(merged)) open_to_any_length(merged);
  if (own.empty()) merged.erase("random");  // This rank keeps a stream of its own.
  return merged;
}

}  // namespace firesteel::detail

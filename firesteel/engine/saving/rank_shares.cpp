#include "firesteel/engine/saving/rank_shares.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kFirstShare = "state of rank 0";
constexpr std::string_view kShares = "states to take over";

}  // namespace

Dict pack_shares(const Dict& first, const std::vector<Dict>& shares) {
  return {{std::string(kFirstShare), first}, {std::string(kShares), shares}};
}

const Dict& first_share(const Dict& state) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): either result is part of `state`.
  return state.contains(kShares) ? state.get<Dict>(kFirstShare) : state;
}

Dict merged_for(const AnyStateful& object, const Dict& state) {
  if (!state.contains(kShares)) return state;
  const auto shares = state.get<std::vector<Dict>>(kShares);
  if (object.merge_ranks) return object.merge_ranks(first_share(state), shares);
  return shares.empty() ? first_share(state) : shares.front();
}

std::optional<Dict> part_of_shares(const Dict& state,
                                   const std::function<const Dict*(const Dict&)>& select) {
  const Dict* first = select(first_share(state));
  if (first == nullptr) return std::nullopt;
  if (!state.contains(kShares)) return *first;
  std::vector<Dict> parts;
  for (const Value& share : state.get<Value::List>(kShares)) {
    if (const Dict* part = select(share.as<Dict>())) parts.push_back(*part);
  }
  return pack_shares(*first, parts);
}

}  // namespace firesteel::detail

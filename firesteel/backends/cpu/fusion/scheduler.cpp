#include "firesteel/backends/cpu/fusion/scheduler.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>

#include "firesteel/backends/cpu/kernels.h"

namespace firesteel::detail::cpu {
namespace {

// An assignment moves by at most so many positions, which bounds the search, and how much longer
// its tensors live.
constexpr size_t kReach = 16;

struct TermCost {
  int parts = 0;
  int operations = 0;
  bool is_dear = false;

  void add(const Term& term) {
    ++parts;
    if (term->operands.empty()) return;
    ++operations;
    is_dear |= term->operation > Operation::divide;
    for (const Term& operand : term->operands) add(operand);
  }
};

/// `term` with `replace(view)` in place of each tensor, if that gives a term for all of them.
template <class F>
std::optional<Term> replaced(const Term& term, const F& replace) {
  if (term->view) return replace(*term->view);
  if (term->number) return term;
  std::vector<Term> operands;
  for (const Term& operand : term->operands) {
    std::optional<Term> next = replaced(operand, replace);
    if (!next) return std::nullopt;
    operands.push_back(std::move(*next));
  }
  return Term(term->operation, std::move(operands));
}

}  // namespace

void Scheduler::add_kernel(const std::vector<KernelOperand>& operands) {
  Entry entry;
  for (const KernelOperand& operand : operands) {
    BufferHistory& history = histories_[buffer_of(operand.tensor)];
    history.touched_at = size();
    if (operand.is_written) history = {size(), size(), ++clock_};
    entry.touched.push_back(buffer_of(operand.tensor));
  }
  entries_.push_back(std::move(entry));
}

void Scheduler::add(const Sketch& sketch, Futures futures) {
  // The last of the sketch's assignments to read each buffer, and whether others do too.
  std::unordered_map<BufferId, std::pair<const Assignment*, bool>> readers;
  for (const Assignment& assignment : sketch.assignments()) {
    assignment.value.for_each_view([&](const View& view) {
      auto& [last, has_others] = readers[view.buffer()];
      has_others |= last != nullptr && last != &assignment;
      last = &assignment;
    });
  }
  const auto futures_here = [&](BufferId buffer) {
    const Future future = futures(buffer);
    const auto found = readers.find(buffer);
    if (found == readers.end()) return future;
    return future == Future::only_use && found->second.second ? Future::last_use : future;
  };
  for (Assignment assignment : sketch.assignments()) {
    int budget = 16;  // Of further parts, so that one assignment always fits in a loop.
    assignment.value = with_formulas(assignment.value, assignment, futures_here, budget);
    add_assignment(assignment);
  }
}

bool Scheduler::has_formula(const View& view) const {
  const auto found = histories_.find(view.buffer());
  return found != histories_.end() && found->second.made_by;
}

Term Scheduler::with_formulas(const Term& term, const Assignment& user, Futures futures,
                              int& budget) const {
  std::vector<std::pair<View, Term>> known;
  return *replaced(term, [&](const View& view) -> std::optional<Term> {
    const auto seen = std::ranges::find(known, view, &std::pair<View, Term>::first);
    if (seen != known.end()) return seen->second;
    std::optional<Term> formula = formula_of(view.expanded(user.sizes), user, futures);
    TermCost cost;
    if (formula) cost.add(*formula);
    if (!formula || cost.parts - 1 > budget) return known.emplace_back(view, view).second;
    budget -= cost.parts - 1;
    return known.emplace_back(view, *formula).second;
  });
}

std::optional<Term> Scheduler::formula_of(const View& read, const Assignment& user,
                                          Futures futures) const {
  const auto found = histories_.find(read.buffer());
  if (found == histories_.end() || !found->second.made_by) return std::nullopt;
  const BufferHistory& history = found->second;
  const Assignment& maker = *history.made_by;
  TermCost cost;
  cost.add(maker.value);
  // Where the value is broadcast, each of its operations would be repeated many times.
  if (cost.parts > 16 || (cost.operations > 0 && !read.is_whole())) return std::nullopt;

  int large = 0;
  bool all_live_on = true;
  std::optional<Term> formula = replaced(maker.value, [&](const View& view) -> std::optional<Term> {
    const auto source = source_of(read, maker.out, view.expanded(maker.sizes));
    if (!source || view.buffer() == user.out.buffer() ||
        histories_.at(view.buffer()).write_time >= history.write_time) {
      return std::nullopt;
    }
    if (view.expanded(maker.sizes).is_whole()) {
      ++large;
      all_live_on &= futures(view.buffer()) == Future::lives_on;
    }
    return *source;
  });
  // A formula of numbers alone says nothing of which elements it wrote.
  if (!formula || !source_of(read, maker.out, maker.out)) return std::nullopt;
  const bool is_cheap = !cost.is_dear && cost.operations <= 3 && large <= 1 && all_live_on;
  const bool only_moves = futures(read.buffer()) == Future::only_use && large <= 2 &&
                          history.written_at + kReach >= size();
  return is_cheap || only_moves ? formula : std::nullopt;
}

void Scheduler::add_assignment(const Assignment& assignment) {
  Nest nest(assignment);
  BufferHistory& out = histories_[assignment.out.buffer()];
  size_t position = std::max({barrier_, out.touched_at, size() - std::min(size(), kReach)});
  for (const View& input : nest.inputs) {
    position = std::max(position, histories_[input.buffer()].written_at);
  }
  while (position < size() && !(entries_[position].nest && entries_[position].nest->absorb(nest))) {
    ++position;
  }
  for (const View& input : nest.inputs) {
    size_t& touched_at = histories_[input.buffer()].touched_at;
    touched_at = std::max(touched_at, position);
  }
  out = {position, position, ++clock_};
  if (assignment.fold == Fold::none) out.made_by = assignment;
  kept_.push_back(assignment.out.base);
  if (position == size()) entries_.push_back({std::move(nest)});
}

std::vector<std::shared_ptr<CompiledLoop>> Scheduler::finish(std::unordered_set<BufferId> needed) {
  std::vector<std::shared_ptr<CompiledLoop>> loops(size());
  for (size_t i = size(); i-- > 0;) {
    auto& [nest, touched] = entries_[i];
    needed.insert(touched.begin(), touched.end());
    if (nest) nest->keep_only(needed);
    if (!nest || nest->outputs.empty()) continue;
    for (const View& input : nest->inputs) needed.insert(input.buffer());
    loops[i] = std::make_shared<CompiledLoop>(std::move(*nest));
  }
  return loops;
}

void run_sketch(const Sketch& sketch) {
  Scheduler scheduler;
  scheduler.add(sketch, [](BufferId) { return Future::lives_on; });
  std::unordered_set<BufferId> results;
  for (const Assignment& assignment : sketch.assignments()) {
    if (assignment.out.base.storage().data() != nullptr) results.insert(assignment.out.buffer());
  }
  for (const auto& loop : scheduler.finish(std::move(results))) {
    if (!loop) continue;
    for (const KernelOperand& operand : loop->take_operands()) {
      const c10::Storage& storage = operand.tensor.storage();
      if (storage.data() == nullptr) {
        storage.set_data_ptr_noswap(c10::GetCPUAllocator()->allocate(storage.nbytes()));
      }
      *static_cast<const void**>(operand.pointer) =
          operand.is_written ? operand.tensor.mutable_data_ptr() : operand.tensor.const_data_ptr();
    }
    kernels()->run_loop(loop->task());
  }
}

}  // namespace firesteel::detail::cpu

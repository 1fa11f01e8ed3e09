#include "firesteel/backends/xla/runtime/recompiles.h"

#include <algorithm>

namespace firesteel::detail::xla {
namespace {

// A sound loop has a few variants of its step: the first, a short last batch, a window's last.
constexpr int kMostVariants = 6;
constexpr int kMostNewInARow = 8;
constexpr size_t kOutlinesKept = 16;

}  // namespace

RecompileWatch::Outline RecompileWatch::outline_of(const Linearization& trace) {
  Outline outline{};
  const char* last = nullptr;
  for (const LazyNode* node : trace.nodes) {
    const bool is_input = node->kind == LazyNode::LazyKind::buffer;
    outline.lines.push_back(
        {is_input ? "" : node->source, node->form.hash(), node->own_hash, node->type});
    if (!is_input && node->source != last) {
      last = node->source;
      outline.operators = mix(outline.operators, reinterpret_cast<uintptr_t>(last));
    }
  }
  return outline;
}

std::string RecompileWatch::difference(const Outline& before, const Outline& now) {
  const auto [old_line, new_line] =
      std::ranges::mismatch(before.lines, now.lines, {}, &Line::hash, &Line::hash);
  const auto operator_from = [](auto line, const Outline& outline) -> std::string_view {
    line = std::find_if(line, outline.lines.end(), [](const Line& l) { return *l.source != '\0'; });
    return line == outline.lines.end() ? "nothing" : line->source;
  };
  const std::string_view was = operator_from(old_line, before);
  const std::string_view is = operator_from(new_line, now);
  if (old_line == before.lines.end() && new_line == now.lines.end()) {
    return "the same operators are joined differently, or other tensors outlive the step";
  }
  if (was != is) return concat("an operator changed, from ", was, " to ", is);
  if (old_line == before.lines.end() || new_line == now.lines.end() ||
      old_line->form != new_line->form) {
    return concat("the operators around ", is, " changed");
  }
  if (old_line->type != new_line->type) {
    return concat("a shape changed in ", is, ", from ", old_line->type.dtype, old_line->type.shape,
                  " to ", new_line->type.dtype, new_line->type.shape,
                  ". Pad the data to a few sizes with firesteel::pad_to_bucket");
  }
  return concat("a value that is part of the program changed in ", is,
                " (an index, an offset or an option). Pass what changes as a tensor");
}

void RecompileWatch::observe(const Linearization& trace, bool is_new) {
  new_in_a_row_ = is_new ? new_in_a_row_ + 1 : 0;
  if (!is_new || has_warned_) return;
  Outline outline = outline_of(trace);
  const auto variants = std::ranges::count(recent_, outline.operators, &Outline::operators);
  if (variants >= kMostVariants || new_in_a_row_ > kMostNewInARow) {
    const auto alike = std::ranges::find(
        recent_, variants > 0 ? outline.operators : recent_.front().operators, &Outline::operators);
    warn("xla: the step keeps recompiling, because ", difference(*alike, outline));
    has_warned_ = true;
    recent_.clear();
    return;
  }
  recent_.push_front(std::move(outline));
  if (recent_.size() > kOutlinesKept) recent_.pop_back();
}

}  // namespace firesteel::detail::xla

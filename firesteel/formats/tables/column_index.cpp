#include "firesteel/formats/tables/column_index.h"

#include <algorithm>

#include "firesteel/io/input_file.h"
#include "firesteel/io/text_encoding.h"

namespace firesteel::detail {

ColumnIndex::ColumnIndex(std::span<const std::string> names) : names_(names) {
  entries_.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    Entry& entry = entries_[composed(names[i])];
    entry = {i, entry.count + 1};
  }
}

size_t ColumnIndex::position_of(const std::string& name, std::string_view advice) const {
  const auto found = entries_.find(composed(name));
  const size_t count = found == entries_.end() ? 0 : found->second.count;
  if (count == 1) return found->second.position;
  const std::string problem = concat("expected one column named ", in_quotes(name), ", got ", count,
                                     "; it has ", quoted_list({names_.begin(), names_.end()}));
  if (count > 1) refuse(problem, "; give the columns different names");
  const auto similar = std::ranges::find(names_, folded(name), folded);
  if (similar != names_.end()) refuse(problem, "; ", in_quotes(*similar), " differs in case");
  refuse(problem, advice);
}

}  // namespace firesteel::detail

#include <ATen/ops/tensor.h>

#include <algorithm>

#include "firesteel/core/input_file.h"
#include "firesteel/data/tables/csv.h"

namespace firesteel {
namespace {

std::vector<int64_t> positions_in(const Table& table, const std::vector<std::string>& wanted) {
  std::vector<int64_t> positions;
  for (const std::string& name : wanted) {
    if (const auto count = std::ranges::count(table.names, name); count != 1) {
      detail::fail("Table", "expected one column named ", detail::in_quotes(name), ", got ", count,
                   "; it has ", detail::quoted_list(table.names));
    }
    positions.push_back(std::ranges::find(table.names, name) - table.names.begin());
  }
  return positions;
}

}  // namespace

at::Tensor Table::column(const std::string& name) const { return columns({name}).squeeze(1); }

at::Tensor Table::columns(const std::vector<std::string>& wanted) const {
  return values.index_select(1, at::tensor(positions_in(*this, wanted)));
}

at::Tensor Table::without(const std::vector<std::string>& unwanted) const {
  const std::vector<int64_t> dropped = positions_in(*this, unwanted);
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    if (std::ranges::count(dropped, i) == 0) kept.push_back(i);
  }
  return values.index_select(1, at::tensor(kept));
}

}  // namespace firesteel

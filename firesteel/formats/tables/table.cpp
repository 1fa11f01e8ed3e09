#include <ATen/ops/tensor.h>

#include "firesteel/formats/tables/column_index.h"
#include "firesteel/formats/tables/csv.h"
#include "firesteel/io/input_file.h"

namespace firesteel {
namespace {

std::vector<int64_t> positions_in(const Table& table, const std::vector<std::string>& wanted) {
  std::vector<int64_t> positions;
  try {
    const detail::ColumnIndex index(table.names);
    for (const std::string& name : wanted) {
      positions.push_back(static_cast<int64_t>(index.position_of(name)));
    }
  } catch (const Error& error) {
    detail::fail("Table", error.what());
  }
  return positions;
}

}  // namespace

at::Tensor Table::column(const std::string& name) const { return columns({name}).squeeze(1); }

at::Tensor Table::columns(const std::vector<std::string>& wanted) const {
  return values.index_select(1, at::tensor(positions_in(*this, wanted)));
}

at::Tensor Table::without(const std::vector<std::string>& unwanted) const {
  std::vector<bool> dropped(names.size());
  for (const int64_t position : positions_in(*this, unwanted)) dropped[position] = true;
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    if (!dropped[i]) kept.push_back(i);
  }
  return values.index_select(1, at::tensor(kept));
}

}  // namespace firesteel

#pragma once

// Headers that hold numbers, and so look like rows.

#include "firesteel/formats/tables/csv_sample.h"

namespace firesteel::detail {

/// Whether the numbers of `record`, which is one of `sample`, may be the names of the columns:
/// years, or the positions that pandas gives to columns with no name.
bool counts_like_names(const SampledRecord& record, const CsvSample& sample);

}  // namespace firesteel::detail

#pragma once

// From the labels of records to classes or numbers.

#include "firesteel/data/text/sample_encoder.h"

namespace firesteel::detail {

/// Sets the `value` of each sample, and the task and the classes that `options` leave open. Returns
/// the number of classes.
int64_t number_labels(const Records& records, EncodedRecords& encoded, TextOptions& options);

}  // namespace firesteel::detail

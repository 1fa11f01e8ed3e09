#pragma once

// From tensors on the host to the entries of a record.

#include <string>
#include <vector>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {

constexpr int64_t kLongestLoggedVector = 1000;
constexpr int64_t kLargestLoggedMatrix = 256;  ///< In rows, and in columns.

/// Whether `add_entries` takes this tensor.
bool fits_in_entries(const at::Tensor& tensor);

/// Adds a number, a string, a matrix, or each item of a vector.
void add_entries(const std::string& name, const Value& value, std::vector<LogEntry>& entries);

LogHistogram histogram_of(const at::Tensor& tensor);

/// Throws unless `image_of` takes this tensor.
void require_image(const at::Tensor& tensor);
LogImage image_of(const at::Tensor& tensor);

}  // namespace firesteel::detail

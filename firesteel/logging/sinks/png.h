#pragma once

#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {

std::string encode_png(const LogImage& image);

/// A picture of the matrix, from white for 0 to blue for the largest magnitude. NaN is red.
LogImage heat_map(const LogMatrix& matrix);

}  // namespace firesteel::detail

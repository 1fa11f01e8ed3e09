#pragma once

#include "firesteel/formats/logs/log_record.h"

namespace firesteel::detail {

/// The bytes of a PNG file. Throws LogRejected if the image cannot be encoded.
std::string png_of(const LogImage& image);

/// A picture of the matrix, from white for 0 to blue for the largest magnitude. NaN is red.
LogImage heat_map(const LogMatrix& matrix);

}  // namespace firesteel::detail

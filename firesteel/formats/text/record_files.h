#pragma once

// Which files hold records, and in which format.

#include <filesystem>
#include <vector>

#include "firesteel/formats/text/records.h"

namespace firesteel::detail {

/// `json` or `text`, or `automatic` if the name does not say.
RecordFormat record_format_by_name(const std::filesystem::path& file);

/// The files of records in `folder` and its subfolders, sorted. Refuses a folder that has none.
std::vector<std::filesystem::path> record_files_in(const std::filesystem::path& folder,
                                                   RecordFormat format);

}  // namespace firesteel::detail

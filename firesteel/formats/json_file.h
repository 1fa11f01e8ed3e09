#pragma once

#include <filesystem>
#include <string>

#include "firesteel/core/value.h"
#include "firesteel/io/file_error.h"

namespace firesteel {

/// `fields` as JSON for people and programs, with a line for each field. They hold no tensor. A
/// number that is not finite becomes the string "NaN", "Infinity" or "-Infinity".
FIRESTEEL_API std::string json_text(const Dict& fields);

/// Writes `json_text(fields)` durably: after a crash, the file has the old content or the new.
FIRESTEEL_API void save_json(const std::filesystem::path& path, const Dict& fields);

/// Reads a file that holds one JSON object, of up to 100 MB. Throws a FileError.
FIRESTEEL_API Dict load_json(const std::filesystem::path& path);

}  // namespace firesteel

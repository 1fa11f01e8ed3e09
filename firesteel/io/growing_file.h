#pragma once

// Files that only grow, and that can be read at any moment.

#include <filesystem>
#include <functional>
#include <string_view>

namespace firesteel::detail {

/// Adds all of `bytes` to the file, or throws and adds nothing. An empty or missing file first gets
/// `header`.
void append_to_file(const std::filesystem::path& path, std::string_view bytes,
                    std::string_view header = {});

/// Visits the lines until `visit` returns false, and returns the size of those before that one. A
/// last line with no end is skipped, since its writer was killed or is still at work. A
/// byte order mark and carriage returns, which an editor may have added, are not passed on.
uint64_t read_whole_lines(const std::filesystem::path& path,
                          const std::function<bool(std::string_view line)>& visit);

/// `path` from the root, so that a later change of the working folder does not move it.
std::filesystem::path fixed_path(std::string_view where, const std::filesystem::path& path);

}  // namespace firesteel::detail

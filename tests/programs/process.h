#pragma once

#include <filesystem>

#include "tests/programs/outcome.h"
#include "tests/programs/program.h"

namespace firesteel::testing {

/// Runs the program as a user of Firesteel writes it, in `folder`. After each of `mishaps` that
/// ends a process, it makes every object anew, from other initial weights, and resumes.
Outcome run_with_firesteel(const Program& program, const std::vector<Mishap>& mishaps,
                           c10::Device device, const std::filesystem::path& folder);

}  // namespace firesteel::testing

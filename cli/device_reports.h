#pragma once

#include <string>
#include <vector>

#include "firesteel/plan/plan.h"

namespace firesteel::cli {

/// With no `slice`, this machine's.
void print_devices(const std::string& slice, bool json);
void print_plans(const std::vector<std::string>& slices, const std::vector<std::string>& command,
                 PlanOptions options, bool json);
void print_operators(bool json);

}  // namespace firesteel::cli

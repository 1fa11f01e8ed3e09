#pragma once

// The names of a model's inputs, outputs and axes.

#include "firesteel/exporter/export_options.h"
#include "firesteel/exporter/sizes/probe_inputs.h"

namespace firesteel::detail::exporting {

/// One for each tensor or number of `tree`: its keys, joined by dots. Without any key, it is
/// `stem`, and numbered unless it is alone.
std::vector<std::string> names_in_tree(const Value& tree, const std::string& stem);

/// `given`, or `defaults` if there are none. Refuses names that are empty, repeated or too few.
std::vector<std::string> choose_names(std::string_view option,
                                      const std::vector<std::string>& given,
                                      std::vector<std::string> defaults);
std::vector<std::string> names_of_ports(const std::vector<graph::ModelPort>& ports);
void rename_ports(std::vector<graph::ModelPort>& ports, const std::vector<std::string>& names);

/// The index of `name`, which that option has given.
size_t find_name(std::string_view option, const std::string& name,
                 const std::vector<std::string>& names);

/// The axes that the options make dynamic, for a model that is traced.
InputSpace space_of(std::vector<at::Tensor> examples, const std::vector<std::string>& names,
                    const ExportOptions& options);

/// Narrows the symbols to `options.limits`.
void apply_limits(std::vector<graph::SizeSymbol>& symbols, const ExportOptions& options);

}  // namespace firesteel::detail::exporting

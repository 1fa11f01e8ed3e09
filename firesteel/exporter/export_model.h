#pragma once

#include <filesystem>

#include "firesteel/exported/exported_module.h"
#include "firesteel/exporter/export_call.h"
#include "firesteel/exporter/export_options.h"

namespace firesteel {

/// Writes `model` as ONNX or as a program of `torch.export`, as `path` ends in ".onnx" or ".pt2".
/// `model` is a module, a function or an exported model, on any device, and is left as it was. It
/// is called with `examples` as its arguments, and then at other sizes. It may return a tensor, a
/// Dict, or tuples and containers of those.
///
/// Throws, and leaves `path` as it was, if a file would not be right for all sizes and values.
template <class Model, size_t kCount>
// NOLINTNEXTLINE(modernize-avoid-c-arrays): only an array takes its size from braces.
void export_model(const std::filesystem::path& path, Model&& model,
                  const at::Tensor (&examples)[kCount], const ExportOptions& options = {}) {
  detail::export_subject(path, detail::subject_of<kCount>(model),
                         Value::List(examples, examples + kCount), options);
}

/// As above, for examples in a `std::vector`, in a Dict of tensors, or a tensor alone.
template <class Model, detail::ExampleHolder Examples>
void export_model(const std::filesystem::path& path, Model&& model, const Examples& examples,
                  const ExportOptions& options = {}) {
  if constexpr (std::same_as<Examples, at::Tensor>) {
    export_model(path, model, {examples}, options);
  } else {
    constexpr size_t kCount = std::same_as<Examples, Dict> ? detail::kByName : detail::kAnyCount;
    detail::export_subject(path, detail::subject_of<kCount>(model), examples, options);
  }
}

/// An exported model needs no examples, since its file has their shapes.
FIRESTEEL_API void export_model(const std::filesystem::path& path, const ExportedModule& model,
                                const ExportOptions& options = {});

}  // namespace firesteel

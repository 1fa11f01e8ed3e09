#include "firesteel/backends/xla/aten/registry.h"
#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

TORCH_LIBRARY_IMPL(aten, XLA, library) {
  Lowerings ops;
  lower_activations(ops);
  lower_arithmetic(ops);
  lower_comparisons(ops);
  lower_convolutions(ops);
  lower_ctc(ops);
  lower_distances(ops);
  lower_distributions(ops);
  lower_embeddings(ops);
  lower_factories(ops);
  lower_fourier(ops);
  lower_grid_sampling(ops);
  lower_indexing(ops);
  lower_layout(ops);
  lower_losses(ops);
  lower_matrices(ops);
  lower_normalization(ops);
  lower_optimizers(ops);
  lower_pooling(ops);
  lower_random(ops);
  lower_reductions(ops);
  lower_resampling(ops);
  lower_sorting(ops);
  lower_special(ops);
  lower_unary(ops);
  register_kernels(library, ops);
}

}  // namespace
}  // namespace firesteel::detail::xla

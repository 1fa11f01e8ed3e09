#pragma once

#include "firesteel/backends/xla/ops/support/common.h"

/// Each family of lowerings is the file of that name.
namespace firesteel::detail::xla {

void lower_activations(Lowerings& ops);
void lower_arithmetic(Lowerings& ops);
void lower_comparisons(Lowerings& ops);
void lower_convolutions(Lowerings& ops);
void lower_ctc(Lowerings& ops);
void lower_distances(Lowerings& ops);
void lower_distributions(Lowerings& ops);
void lower_embeddings(Lowerings& ops);
void lower_factories(Lowerings& ops);
void lower_fourier(Lowerings& ops);
void lower_grid_sampling(Lowerings& ops);
void lower_indexing(Lowerings& ops);
void lower_layout(Lowerings& ops);
void lower_losses(Lowerings& ops);
void lower_matrices(Lowerings& ops);
void lower_normalization(Lowerings& ops);
void lower_optimizers(Lowerings& ops);
void lower_pooling(Lowerings& ops);
void lower_random(Lowerings& ops);
void lower_reductions(Lowerings& ops);
void lower_resampling(Lowerings& ops);
void lower_sorting(Lowerings& ops);
void lower_special(Lowerings& ops);
void lower_unary(Lowerings& ops);

/// Lowers a function of one real number. Integers become the default dtype.
void lower_real_function(Lowerings& ops, const char* name, Lazy (*formula)(const Lazy&));

}  // namespace firesteel::detail::xla

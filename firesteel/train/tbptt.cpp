#include "firesteel/train/tbptt.h"

#include <ATen/ATen.h>

namespace firesteel::detail {
namespace {

constexpr std::string_view kTbptt = "create_supervised_tbptt_trainer";

// The mean of a piece that counts nothing is NaN, and must weigh nothing.
at::Tensor loss_as_one(const std::vector<SupervisedOutput>& pieces,
                       const std::vector<Count>& counts) {
  std::vector<at::Tensor> losses;
  std::vector<at::Tensor> weights;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const at::Tensor& loss = losses.emplace_back(pieces[i].loss.reshape({}));
    const auto options = loss.options().dtype(at::promote_types(loss.scalar_type(), at::kFloat));
    weights.push_back(counts[i].tensor.defined() ? counts[i].tensor.detach().reshape({}).to(options)
                                                 : at::scalar_tensor(counts[i].number, options));
  }
  const at::Tensor loss = at::stack(losses);
  if (counts[0].is_sum) return loss.sum();
  const at::Tensor weight = at::stack(weights);
  return ((loss * weight).masked_fill(weight == 0, 0).sum() / weight.sum()).to(loss.dtype());
}

}  // namespace

void check_tbptt(const TbpttOptions& options, const TrainerOptions<>& training) {
  if (options.tbtt_step < 1 || options.dim < 0) {
    fail(kTbptt, "expected a tbtt_step of at least 1 and a dim of at least 0, got ",
         options.tbtt_step, " and ", options.dim);
  }
  if (training.model_fn || training.model_transform || training.output_transform) {
    fail(kTbptt,
         "expected no model_fn, model_transform or output_transform; wrap the model in a function "
         "instead");
  }
}

std::vector<torch::data::Example<>> split_in_time(const at::Tensor& x, const at::Tensor& y,
                                                  const TbpttOptions& options) {
  const int64_t dim = options.dim;
  if (dim >= std::min(x.dim(), y.dim()) || x.size(dim) != y.size(dim) || x.size(dim) == 0) {
    fail(kTbptt, "expected x and y with the same time steps in dimension ", dim, ", got ",
         x.sizes(), " and ", y.sizes());
  }
  std::vector<torch::data::Example<>> pieces;
  for (int64_t first = 0; first < x.size(dim); first += options.tbtt_step) {
    pieces.emplace_back(x.slice(dim, first, first + options.tbtt_step),
                        y.slice(dim, first, first + options.tbtt_step));
  }
  return pieces;
}

SupervisedOutput join_in_time(const std::vector<SupervisedOutput>& pieces,
                              const std::vector<Count>& counts, const TbpttOptions& options) {
  std::vector<at::Tensor> predictions;
  std::vector<at::Tensor> targets;
  for (const auto& [loss, y_pred, y] : pieces) {
    predictions.push_back(y_pred);
    targets.push_back(y);
  }
  const at::Tensor y = at::cat(targets, options.dim);
  // With its classes in dimension 1, as cross entropy wants them, a prediction has time one later.
  const auto has_time_at = [&](int64_t dim) {
    return std::ranges::all_of(pieces, [&](const SupervisedOutput& piece) {
      return dim < piece.y_pred.dim() && piece.y_pred.size(dim) == piece.y.size(options.dim);
    });
  };
  const int64_t dim = has_time_at(options.dim) ? options.dim : options.dim + 1;
  return {loss_as_one(pieces, counts), has_time_at(dim) ? at::cat(predictions, dim) : at::Tensor(),
          y};
}

}  // namespace firesteel::detail

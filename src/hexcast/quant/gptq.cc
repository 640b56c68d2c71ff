#include "hexcast/quant/gptq.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/substitution.h"
#include "hexcast/kernels/symmetric.h"

namespace hexcast::quant {
namespace {

/// Returns the damped covariance matrix in the given order. The bias corrects for the mean. If there are few samples
/// for the matrix's size, most off-diagonal entries are noise, so the diagonal gets more weight.
std::vector<float> damped_covariance(const Moments& moments, const Ints& order, bool is_coarse) {
  const int64_t size = moments.size;
  double average = 0;
  for (int64_t i = 0; i < size; ++i) average += std::max(moments.covariance(i, i), 0.0) / static_cast<double>(size);
  const double scarcity = std::min(static_cast<double>(size) / static_cast<double>(moments.count), 5.0);
  // Coarse weights pass much larger errors on, which other data need not cancel as the samples do.
  const double doubt = 0.01 + (is_coarse ? 0.8 : 0.2) * scarcity;
  const double least = (is_coarse ? 0.5 : 0.05) * average;
  std::vector<double> means;
  for (const int64_t i : order) means.push_back(moments.mean(i));
  std::vector<float> matrix(size * size);
  parallel_for(size, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t i = order[row];
      for (int64_t column = 0; column < row; ++column)
        matrix[row * size + column] =
            static_cast<float>(moments.mean_product(i, order[column]) - means[row] * means[column]);
      const double own = std::max(moments.covariance(i, i), 0.0);
      // The last term covers the cancellation in a covariance that is taken from float sums.
      matrix[row * size + row] =
          static_cast<float>(own + doubt * (own + least) + 1e-3 * moments.mean_product(i, i) + 1e-30);
    }
  });
  return matrix;
}

/// Replaces weights [channels, size] by their rounding errors E. With covariance L Lᵀ, the error at the output is
/// ‖E L‖². Its term k holds only the errors from k on. So, going from the last input to the first, each rounding can
/// cancel the error that earlier roundings left in its term.
void find_errors(std::span<const float> factor, std::span<const float> steps, const ir::Grid& levels, Tensor& weights) {
  const int64_t channels = weights.shape()[0];
  const int64_t size = weights.shape()[1];
  float* errors = weights.mutable_values<float>().data();
  constexpr int64_t kBlock = kernels::Triangle::kLargest;
  std::vector<float> debts(channels * std::min(kBlock, size));
  for (int64_t end = size; end > 0; end -= kBlock) {
    const int64_t first = std::max<int64_t>(end - kBlock, 0);
    const int64_t width = end - first;
    if (end < size) {
      kernels::PackedMatrix below(size - end, width);
      below.pack(&factor[end * size + first], size, 1);
      kernels::gemm({.data = errors + end, .count = channels, .stride = size}, below, {}, debts.data(), width);
    }
    parallel_for(channels, kernels::RowTile::kRows, [&](int64_t begin_channel, int64_t end_channel) {
      const int64_t rows = end_channel - begin_channel;
      kernels::RowTile own_steps;
      kernels::RowTile own_debts;
      kernels::RowTile own_weights;
      own_steps.load(&steps[begin_channel * size + first], size, rows, width);
      own_debts.load(&debts[begin_channel * width], width, rows, width);
      own_weights.load(errors + begin_channel * size + first, size, rows, width);
      kernels::round_backward({&factor[first * size + first], size, width}, own_steps, static_cast<float>(levels.min),
                              static_cast<float>(levels.max), own_debts, own_weights);
      own_weights.store(errors + begin_channel * size + first, size, rows, width);
    });
  }
}

}  // namespace

bool round_with_feedback(std::span<float> weights, std::span<float> steps, const ir::Grid& grid,
                         const Moments& moments) {
  const int64_t size = moments.size;
  const int64_t channels = std::ssize(weights) / size;
  for (int64_t i = 0; i < size; ++i) {
    if (!std::isfinite(moments.covariance(i, i))) return false;
  }
  // The inputs with the most variance are rounded first, while most others can still make up for their errors.
  Ints order = sequence(0, size);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return moments.covariance(i, i); });
  std::vector<float> factor = damped_covariance(moments, order, grid.is_narrow() && !grid.has_blocks());
  if (!kernels::factor_cholesky(factor, size)) return false;

  // These hold each channel's weights in `order`, until their errors replace them.
  Tensor in_order(DType::F32, {channels, size});
  float* errors = in_order.mutable_values<float>().data();
  parallel_for(channels, grain_for(size), [&](int64_t begin, int64_t end) {
    std::vector<float> own_steps(size);
    for (int64_t row = begin * size; row < end * size; row += size) {
      std::copy_n(&steps[row], size, own_steps.begin());
      for (int64_t k = 0; k < size; ++k) {
        errors[row + k] = weights[row + order[k]];
        steps[row + k] = own_steps[order[k]];
      }
    }
  });
  find_errors(factor, steps, levels_of(grid), in_order);
  parallel_for(channels, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin * size; row < end * size; row += size) {
      for (int64_t k = 0; k < size; ++k) {
        float& weight = weights[row + order[k]];
        weight = std::rint((weight - errors[row + k]) / steps[row + k]) * steps[row + k];
      }
    }
  });
  return true;
}

}  // namespace hexcast::quant

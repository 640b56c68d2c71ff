#include "hexcast/quant/gptq.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/symmetric.h"

namespace hexcast::quant {
namespace {

constexpr int64_t kBlock = 48;

/// Returns the damped covariance matrix in the given order. The bias corrects for the mean. If there are few samples
/// for the matrix's size, most off-diagonal entries are noise, so the diagonal gets more weight.
std::vector<float> damped_covariance(const Moments& moments, const Ints& order) {
  const int64_t size = moments.size;
  double average = 0;
  for (int64_t i = 0; i < size; ++i) average += std::max(moments.covariance(i, i), 0.0) / static_cast<double>(size);
  const double doubt = 0.01 + 0.2 * std::min(static_cast<double>(size) / static_cast<double>(moments.count), 5.0);
  std::vector<float> matrix(size * size);
  parallel_for(size, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t i = order[row];
      for (int64_t column = 0; column < row; ++column)
        matrix[row * size + column] = static_cast<float>(moments.covariance(i, order[column]));
      const double own = std::max(moments.covariance(i, i), 0.0);
      // The last term covers the cancellation in a covariance that is taken from float sums.
      matrix[row * size + row] =
          static_cast<float>(own + doubt * (own + 0.05 * average) + 1e-3 * moments.mean_product(i, i) + 1e-30);
    }
  });
  return matrix;
}

}  // namespace

// With covariance L Lᵀ, the error at the output is ‖E L‖². Its term k holds only the errors from k on. So, going from
// the last input to the first, each rounding can cancel the error that earlier roundings left in its term.
bool round_with_feedback(std::span<float> weights, std::span<const float> steps, const ir::Grid& levels,
                         const Moments& moments) {
  const int64_t size = moments.size;
  const int64_t channels = std::ssize(weights) / size;
  for (int64_t i = 0; i < size; ++i) {
    if (!std::isfinite(moments.covariance(i, i))) return false;
  }
  // The inputs with the most variance are rounded first, while most others can still make up for their errors.
  Ints order = sequence(0, size);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return moments.covariance(i, i); });
  std::vector<float> factor = damped_covariance(moments, order);
  if (!kernels::factor_cholesky(factor, size)) return false;

  std::vector<float> owed(channels * size);
  std::vector<float> errors;
  for (int64_t end = size; end > 0; end -= kBlock) {
    const int64_t first = std::max<int64_t>(end - kBlock, 0);
    const int64_t width = end - first;
    errors.resize(channels * width);
    parallel_for(channels, grain_for(width * width), [&](int64_t begin_channel, int64_t end_channel) {
      for (int64_t channel = begin_channel; channel < end_channel; ++channel) {
        float* debts = &owed[channel * size];
        for (int64_t k = end - 1; k >= first; --k) {
          const float* row = &factor[k * size];
          float& weight = weights[channel * size + order[k]];
          const float step = steps[channel * size + order[k]];
          const float level = std::clamp<float>(std::rint((weight + debts[k] / row[k]) / step), levels.min, levels.max);
          const float error = weight - level * step;
          weight = level * step;
          errors[channel * width + k - first] = error;
          for (int64_t j = first; j < k; ++j) debts[j] += error * row[j];
        }
      }
    });
    if (first == 0) break;
    kernels::PackedMatrix rows(width, first);
    rows.pack(&factor[first * size], size, 1);
    kernels::gemm({errors.data(), channels}, rows, {.residual = owed.data()}, owed.data(), size);
  }
  return true;
}

}  // namespace hexcast::quant

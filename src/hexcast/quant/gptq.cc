#include "hexcast/quant/gptq.h"

#include <cmath>

#include "hexcast/base/parallel.h"
#include "hexcast/kernels/gemm.h"
#include "hexcast/kernels/substitution.h"
#include "hexcast/kernels/symmetric.h"
#include "hexcast/quant/weights.h"

namespace hexcast::quant {
namespace {

struct Damping {
  /// The share that is added to each variance, if there are as many samples as inputs.
  double share_by_scarcity;
  /// An inactive input is damped as if it had this share of the mean variance.
  double least_share;
};

/// Narrow weights pass much larger errors on, which other data need not cancel as the samples do.
Damping damping_for(const ir::Grid& grid) {
  if (grid.has_blocks()) return {1.5, 0.05};
  return grid.is_narrow() ? Damping{0.8, 0.5} : Damping{0.2, 0.05};
}

/// Returns the damped covariance matrix in the given order. The bias corrects for the mean. If there are few samples
/// for the matrix's size, most off-diagonal entries are noise, so the diagonal gets more weight.
std::vector<float> damped_covariance(const Moments& moments, const Ints& order, const ir::Grid& grid) {
  const int64_t size = std::ssize(order);
  const int64_t first = std::ranges::min(order);
  double average = 0;
  for (int64_t i = first; i < first + size; ++i)
    average += std::max(moments.variance(i), 0.0) / static_cast<double>(size);
  const double scarcity = std::min(static_cast<double>(size) / static_cast<double>(moments.count), 5.0);
  const auto [share_by_scarcity, least_share] = damping_for(grid);
  const double damping = 0.01 + share_by_scarcity * scarcity;
  const double least = least_share * average;
  std::vector<double> means;
  for (const int64_t i : order) means.push_back(moments.mean(i));
  std::vector<float> matrix(size * size);
  parallel_for(size, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t i = order[row];
      for (int64_t column = 0; column < row; ++column)
        matrix[row * size + column] =
            static_cast<float>(moments.mean_product(i, order[column], first) - means[row] * means[column]);
      const double own = std::max(moments.variance(i), 0.0);
      // The last term covers the cancellation in a covariance that is taken from float sums.
      matrix[row * size + row] =
          static_cast<float>(own + damping * (own + least) + 1e-3 * moments.mean_square(i) + 1e-30);
    }
  });
  return matrix;
}

/// Returns the inputs from `first` up to `end` by rising variance. The last are rounded first, while most others can
/// still make up for their errors. The inputs of one block of blockwise weights stay together.
Ints order_of_inputs(const Moments& moments, int64_t first, int64_t end, const ir::Grid& grid) {
  const int64_t block = grid.has_blocks() ? grid.block_size : 1;
  std::vector<double> of_blocks(moments.size / block);
  for (int64_t i = first; i < end; ++i) of_blocks[i / block] += moments.variance(i);
  Ints order = sequence(first, end);
  std::ranges::stable_sort(order, {},
                           [&](int64_t i) { return std::tuple(of_blocks[i / block], i / block, moments.variance(i)); });
  return order;
}

/// Chooses the steps of a channel's next blocks. The search sees each weight as it will be once earlier errors are fed
/// back.
void choose_block_steps(const kernels::Triangle& factor, const float* weights, const float* feedback, float scale,
                        float* steps) {
  for (int64_t first = 0; first < factor.size; first += ir::kBlockSize) {
    std::array<float, ir::kBlockSize> wanted;
    std::array<float, ir::kBlockSize> importance;
    for (int64_t i = 0; i < ir::kBlockSize; ++i) {
      const float diagonal = factor.at(first + i, first + i);
      wanted[i] = weights[first + i] + feedback[first + i] / diagonal;
      importance[i] = diagonal * diagonal;
    }
    std::fill_n(steps + first, ir::kBlockSize, WeightRun{wanted, importance}.best_block_step(scale));
  }
}

/// Replaces weights [channels, size] by their rounding errors E, and returns each weight's step. With covariance L Lᵀ,
/// the error at the output is ‖E L‖². Its term k holds only the errors from k on. So, going from the last input to the
/// first, each rounding can cancel the error that earlier roundings left in its term.
std::vector<float> find_errors(std::span<const float> factor, std::span<const float> scales, const ir::Grid& grid,
                               Tensor& weights) {
  const int64_t channels = weights.shape()[0];
  const int64_t size = weights.shape()[1];
  const ir::Grid levels = levels_of(grid);
  float* errors = weights.mutable_values<float>().data();
  constexpr int64_t kTile = kernels::Triangle::kLargest;
  static_assert(kTile % ir::kBlockSize == 0);
  std::vector<float> feedback(channels * std::min(kTile, size));
  std::vector<float> steps(channels * size);
  for (int64_t end = size; end > 0; end -= kTile) {
    const int64_t first = std::max<int64_t>(end - kTile, 0);
    const int64_t width = end - first;
    if (end < size) {
      kernels::PackedMatrix below(size - end, width);
      below.pack(&factor[end * size + first], size, 1);
      kernels::gemm({.data = errors + end, .count = channels, .stride = size}, below, {}, feedback.data(), width);
    }
    const kernels::Triangle triangle = {&factor[first * size + first], size, width};
    parallel_for(channels, kernels::RowTile::kRows, [&](int64_t begin_channel, int64_t end_channel) {
      for (int64_t channel = begin_channel; channel < end_channel; ++channel) {
        const int64_t at = channel * size + first;
        if (grid.has_blocks()) {
          choose_block_steps(triangle, errors + at, &feedback[channel * width], scales[channel], &steps[at]);
        } else {
          std::fill_n(&steps[at], width, scales[channel]);
        }
      }
      const int64_t rows = end_channel - begin_channel;
      kernels::RowTile own_steps;
      kernels::RowTile own_feedback;
      kernels::RowTile own_weights;
      own_steps.load(&steps[begin_channel * size + first], size, rows, width);
      own_feedback.load(&feedback[begin_channel * width], width, rows, width);
      own_weights.load(errors + begin_channel * size + first, size, rows, width);
      kernels::round_backward(triangle, own_steps, static_cast<float>(levels.min), static_cast<float>(levels.max),
                              own_feedback, own_weights);
      own_weights.store(errors + begin_channel * size + first, size, rows, width);
    });
  }
  return steps;
}

/// Rounds each channel's weights for the inputs in `order`, whose covariance has this Cholesky factor.
void round_inputs(std::span<float> weights, std::span<const float> scales, const ir::Grid& grid, const Ints& order,
                  std::span<const float> factor) {
  const int64_t size = std::ssize(order);
  const int64_t channels = std::ssize(scales);
  const int64_t stride = std::ssize(weights) / channels;
  // These hold each channel's weights in `order`, until their errors replace them.
  Tensor in_order(DType::F32, {channels, size});
  float* errors = in_order.mutable_values<float>().data();
  parallel_for(channels, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      for (int64_t k = 0; k < size; ++k) errors[channel * size + k] = weights[channel * stride + order[k]];
    }
  });
  const std::vector<float> steps = find_errors(factor, scales, grid, in_order);
  parallel_for(channels, grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t channel = begin; channel < end; ++channel) {
      for (int64_t k = 0; k < size; ++k) {
        const int64_t at = channel * size + k;
        float& weight = weights[channel * stride + order[k]];
        weight = std::rint((weight - errors[at]) / steps[at]) * steps[at];
      }
    }
  });
}

}  // namespace

bool round_with_feedback(std::span<float> weights, std::span<const float> scales, const ir::Grid& grid,
                         const Moments& moments) {
  for (int64_t i = 0; i < moments.size; ++i) {
    if (!std::isfinite(moments.variance(i))) return false;
  }
  std::vector<std::pair<Ints, std::vector<float>>> orders_and_factors;
  for (int64_t first = 0; first < moments.size; first += moments.block_size) {
    const Ints order = order_of_inputs(moments, first, std::min(first + moments.block_size, moments.size), grid);
    std::vector<float> factor = damped_covariance(moments, order, grid);
    if (!kernels::factor_cholesky(factor, std::ssize(order))) return false;
    orders_and_factors.emplace_back(order, std::move(factor));
  }
  for (const auto& [order, factor] : orders_and_factors) round_inputs(weights, scales, grid, order, factor);
  return true;
}

}  // namespace hexcast::quant

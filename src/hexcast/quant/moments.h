#pragma once

#include <map>
#include <memory>

#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"

namespace hexcast::quant {

/// The statistics of one group of a layer's input: vectors of `size` values, in the order of the weights.
struct Moments {
  int64_t size = 0;
  int64_t count = 0;
  std::vector<double> sums = {};
  /// The lower triangle of the sum of x xᵀ.
  std::vector<float> products = {};

  double mean(int64_t i) const { return sums[i] / static_cast<double>(count); }
  double mean_product(int64_t i, int64_t j) const {
    return products[std::max(i, j) * size + std::min(i, j)] / static_cast<double>(count);
  }
  double covariance(int64_t i, int64_t j) const { return mean_product(i, j) - mean(i) * mean(j); }
};

auto fields(Is<Moments> auto& x) { return std::tie(x.size, x.count, x.sums, x.products); }

/// The moments of each group, keyed by a layer's output. Layers that read the same input in the same way share them.
using LayerMoments = std::map<ir::ValueId, std::shared_ptr<const std::vector<Moments>>>;

/// Measures the input moments of the linear layers and plain convolutions that have constant weights.
LayerMoments gather_moments(const ir::Graph& graph, const Samples& samples, const Memo& memo);

}  // namespace hexcast::quant

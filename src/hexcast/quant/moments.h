#pragma once

#include <map>
#include <memory>

#include "hexcast/quant/memo.h"
#include "hexcast/quant/samples.h"

namespace hexcast::quant {

/// The statistics of one group of a layer's input: vectors of `size` values, in the order of the weights.
struct Moments {
  int64_t size = 0;
  /// The covariance matrix is block-diagonal: only the inputs within each run of this many have their products.
  int64_t block_size = 0;
  int64_t count = 0;
  std::vector<double> sums = {};
  /// The lower triangle of the sum of x xᵀ for each block, in rows of `block_size`.
  std::vector<float> products = {};

  double mean(int64_t i) const { return sums[i] / static_cast<double>(count); }
  /// Both inputs must lie in the block that starts at `first`.
  double mean_product(int64_t i, int64_t j, int64_t first) const {
    return products[std::max(i, j) * block_size + std::min(i, j) - first] / static_cast<double>(count);
  }
  double mean_square(int64_t i) const { return mean_product(i, i, i - i % block_size); }
  double variance(int64_t i) const { return mean_square(i) - mean(i) * mean(i); }
};

auto fields(Is<Moments> auto& x) { return std::tie(x.size, x.block_size, x.count, x.sums, x.products); }

/// The moments of each group, keyed by a layer's output. Layers that read the same input in the same way share them.
using LayerMoments = std::map<ir::ValueId, std::shared_ptr<const std::vector<Moments>>>;

/// Measures the input moments of the linear layers and plain convolutions that have constant weights.
class MomentsMeter {
 public:
  /// A quick meter takes half as many rows, rounds them to 16 bits, and splits a large convolution's inputs into
  /// blocks. That is enough for weights of 8 bits.
  enum class Effort : uint8_t { Full, Quick };

  MomentsMeter(const ir::Graph& graph, const Samples& samples, Effort effort,
               engine::Weights weights = engine::Weights::Packed);
  ~MomentsMeter();

  /// Saves a run of the graph, if it hears all samples in calibration's run.
  Listener listener();
  /// Runs the graph if neither the listener nor the memo has the moments.
  LayerMoments finish(const Memo& memo);

 private:
  class Gatherer;

  void run_samples();

  const ir::Graph& graph_;
  const Samples& samples_;
  Effort effort_;
  engine::Weights weights_;
  LayerMoments result_;
  /// There is a gatherer for each distinct way in which layers read a tensor. It hears the first of those layers.
  std::vector<Gatherer> gatherers_;
  std::map<std::string, size_t> gatherer_of_layer_;
  bool has_heard_ = false;
};

}  // namespace hexcast::quant

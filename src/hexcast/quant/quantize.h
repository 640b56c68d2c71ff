#pragma once

#include <stop_token>

#include "hexcast/quant/calibrate.h"
#include "hexcast/quant/float_regions.h"
#include "hexcast/quant/shared_weights.h"

namespace hexcast::quant {

/// A simplified, legalized float graph with its calibration results. It can then be quantized in many ways.
class Calibrated {
 public:
  /// The weights for the `expected` choices, if any, are rounded while the samples run.
  Calibrated(const ir::Graph& graph, const Samples& samples, Options options, Memo memo = {},
             const Choices& expected = {});
  Calibrated(const Calibrated&) = delete;
  Calibrated& operator=(const Calibrated&) = delete;

  /// The graph has the same nodes as the given one, but its channels may be scaled.
  const ir::Graph& graph() const { return graph_; }
  const Options& options() const { return options_; }
  const Sharing& sharing() const { return sharing_; }
  const Ranges& ranges() const { return ranges_; }
  const FloatRegions& float_regions() const { return float_regions_; }
  const RoundedWeights& weights(const ir::Node& layer, const ir::Grid& grid) const;

 private:
  void round_ahead(const Choices& choices, const std::stop_token& stop) const;

  Options options_;
  ir::Graph graph_;
  Sharing sharing_;
  Ranges ranges_;
  FloatRegions float_regions_;
  LayerMoments moments_;
  SharedWeights* shared_;
  std::map<ir::ValueId, std::string> layer_keys_;
  /// The rounded weights, keyed by a layer's output and the grid's largest level.
  mutable std::map<std::pair<ir::ValueId, int32_t>, RoundedWeights> weights_;
};

/// Quantizes each node as its choice says. Inputs and outputs stay floats, and integers are never quantized.
ir::Graph quantize(const Calibrated& model, const Choices& choices);

/// Calibrates the graph, and quantizes every node with the options' scheme.
ir::Graph quantize(const ir::Graph& graph, const Samples& samples, const Options& options);

}  // namespace hexcast::quant

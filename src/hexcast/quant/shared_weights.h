#pragma once

#include <map>

#include "hexcast/quant/rounding.h"

namespace hexcast::quant {

/// What calibration has decided for the weights of a module's earlier methods. A later method takes those decisions for
/// equal weights, so that their integers are equal too, and the compiled methods can share them.
struct SharedWeights {
  /// The factors by which a layer's output channels were scaled, by the layer's key. They are empty for no scaling.
  std::map<std::string, std::vector<float>> channel_scales;
  /// By the layer's key and the grid's largest level.
  std::map<std::pair<std::string, int32_t>, RoundedWeights> rounded;
};

/// Gives each layer with constant weights a key, by the layer's output. A layer with equal weights has the same key in
/// another graph. If several layers of a graph have equal weights, their order tells them apart.
std::map<ir::ValueId, std::string> keys_of_layers(const ir::Graph& graph);

}  // namespace hexcast::quant

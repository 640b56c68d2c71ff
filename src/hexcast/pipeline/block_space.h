#pragma once

#include <set>

#include "hexcast/pipeline/blocks.h"
#include "hexcast/quant/recipe.h"
#include "hexcast/search/space.h"

namespace hexcast::pipeline {

/// The scheme from which the search starts on a model in blocks.
inline const quant::Scheme& cheapest_block_scheme() { return quant::find_scheme("16a4w_block"); }

struct BlockOptions {
  /// Finished blocks go into the memo's cache, so an interrupted run goes on from the last one.
  quant::Memo memo;
  /// A folder for temporary files. A finished block is mapped from one, so it takes no memory.
  Path scratch;
  /// Whether a layer gets 8 bits if its narrow weights make far more than their share of its block's noise.
  bool widens_noisy_layers = false;
};

/// A model that is calibrated and quantized one block at a time, each on the results of the quantized blocks before it.
///
/// Nothing of a block's calibration is kept, so its precisions are settled by the recipe. But with `mixed`, each block
/// is quantized at 16a8w too, and `quantize` can then give any layer its 8-bit weights.
class BlockSpace : public search::Space {
 public:
  BlockSpace(BlockModel model, const quant::Samples& samples, quant::Recipe recipe, BlockOptions options);

  const ir::Graph& graph() const override { return model_.outline; }
  ir::Graph quantize(const quant::Choices& choices) const override;
  search::Steps steps_to_16a8w(const ir::Graph& quantized, const quant::Samples& samples) const override;

 private:
  /// The noise that a layer's narrow weights add to the outputs of its block.
  struct LayerNoise {
    std::string tensor;
    double noise = 0;
    double weight_count = 0;

    double per_weight() const { return noise / weight_count; }
    friend auto fields(Is<LayerNoise> auto& x) { return std::tie(x.tensor, x.noise, x.weight_count); }
  };

  struct QuantizedBlock {
    ir::Graph narrow;
    /// These two are set only if the search may choose.
    std::optional<ir::Graph> wide = std::nullopt;
    std::vector<LayerNoise> noises = {};
  };

  static std::set<std::string> noisy_layers(const std::vector<LayerNoise>& layers);
  bool lets_search_choose() const;
  QuantizedBlock load_or_quantize(size_t position, BlockRunner& runner) const;
  QuantizedBlock quantize_block(const Block& block, const BlockRunner& runner) const;
  quant::Choices choices_for(const Block& block, const quant::Calibrated& model, const quant::Scheme& scheme,
                             const std::set<std::string>& widened) const;
  std::vector<LayerNoise> measure_noises(const quant::Calibrated& model, const ir::Graph& quantized,
                                         const Tensors& sample) const;

  BlockModel model_;
  quant::Recipe recipe_;
  BlockOptions options_;
  /// The recipe's rules for each node, by the node's module and name.
  std::map<std::pair<std::string, std::string>, std::vector<const quant::Rule*>> rules_;
  std::vector<QuantizedBlock> blocks_;
};

}  // namespace hexcast::pipeline

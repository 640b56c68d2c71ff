#pragma once

#include <set>

#include "hexcast/pipeline/block_gradients.h"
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
  /// These layers get 8-bit weights, whatever the scheme.
  std::set<std::string> wide_layers = {};
  /// The search widens layers by these. Without them, it goes by each layer's noise at the end of its own block.
  std::vector<LayerNoise> noises = {};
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
  struct QuantizedBlock {
    ir::Graph narrow;
    /// These two are set only if the search may choose.
    std::optional<ir::Graph> wide = std::nullopt;
    std::vector<LayerNoise> noises = {};
  };

  bool lets_search_choose() const;
  QuantizedBlock load_or_quantize(size_t position, BlockRunner& runner) const;
  QuantizedBlock quantize_block(const Block& block, const BlockRunner& runner) const;
  quant::Choices choices_for(const Block& block, const quant::Calibrated& model, const quant::Scheme& scheme) const;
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

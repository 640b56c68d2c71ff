#pragma once

#include "hexcast/analysis/layer.h"
#include "hexcast/analysis/sqnr.h"
#include "hexcast/quant/quantize.h"

namespace hexcast::pipeline {

/// A part of a model that is calibrated by itself.
struct Block {
  /// Builds the float graph. A front end loads the block's weights only now. A node that it places stays in floats.
  std::function<ir::Graph()> graph;
  /// The names of the graph's inputs and outputs within the model. Each input is one of the model's, or an output of an
  /// earlier block.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The module that `probe_blocks` reports the block under; empty if it is left out.
  std::string module = {};
  /// Makes the front end's own choices for the nodes. A recipe's rules override them.
  std::function<void(const quant::Calibrated&, quant::Choices&)> adjust = nullptr;
  /// Changes the block's outputs for a sample, where later blocks get values from outside the graph.
  std::function<void(size_t sample, Tensors& outputs)> amend = nullptr;
};

struct BlockModel {
  /// The whole float graph, whose weights need no data. A node has the same module and name in its block.
  ir::Graph outline;
  std::vector<Block> blocks;
  analysis::Rows rows = analysis::Rows::BySize;
};

/// Cuts a graph into blocks with about equal weights. Each begins with a layer, at a place where few values cross.
BlockModel split_into_blocks(const ir::Graph& graph, int64_t count);

/// Joins one graph for each of the model's blocks.
ir::Graph join_blocks(const BlockModel& model, const std::vector<ir::Graph>& graphs);

/// Takes samples through a model's blocks in order. It keeps only the tensors that later blocks read.
class BlockRunner {
 public:
  BlockRunner(const BlockModel& model, const quant::Samples& samples)
      : BlockRunner(model, samples, samples.numbers()) {}
  /// Runs only the samples with these numbers.
  BlockRunner(const BlockModel& model, const quant::Samples& samples, std::vector<size_t> numbers);

  /// The position of the next block.
  size_t position() const { return position_; }
  /// The next block's inputs, and the ranges of those that are quantized.
  quant::Samples inputs() const;
  std::map<size_t, ir::Range> input_ranges() const;
  /// Runs `graph` as the next block.
  void advance(const ir::Graph& graph);
  /// A result of the last block, for the first sample.
  const Tensor& result(const std::string& name) const { return results_.at(name).samples.at(0); }

 private:
  struct Result {
    std::optional<ir::Encoding> encoding;
    Tensors samples = {};
  };

  const BlockModel& model_;
  quant::Samples samples_;
  std::vector<size_t> numbers_;
  size_t position_ = 0;
  std::map<std::string, Result> results_;
};

/// Measures each block's own error, and the error that has accumulated at its end, on one sample. `quantize` gives the
/// quantized form of a block's float graph.
std::vector<analysis::Layer> probe_blocks(const BlockModel& model,
                                          const std::function<ir::Graph(const ir::Graph&)>& quantize,
                                          const Tensors& sample);

}  // namespace hexcast::pipeline

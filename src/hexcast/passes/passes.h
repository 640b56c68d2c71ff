#pragma once

#include <functional>
#include <span>

#include "hexcast/ir/graph.h"
#include "hexcast/passes/npu_faults.h"

// Each pass keeps the graph's values, its inputs and outputs, and the names and origins of what remains.

namespace hexcast::passes {

struct Pass {
  std::string_view name;
  std::function<ir::Graph(const ir::Graph&)> run;
};

/// Runs a pass, verifies its result, and shows that to the context's `on_pass`. Every rewrite goes through here.
ir::Graph run_pass(const ir::Graph& graph, const Pass& pass);
ir::Graph run_passes(ir::Graph graph, std::span<const Pass> passes);

/// What every command does after import.
std::vector<Pass> simplifying_passes();
/// Rewrites into ops, ranks and types that the NPU has. They make new values, so they come before calibration.
std::vector<Pass> legalizing_passes(Workarounds workarounds = {});
/// What the engine and the compiler need last. They only move values.
std::vector<Pass> layout_passes();

inline ir::Graph simplify(ir::Graph graph) { return run_passes(std::move(graph), simplifying_passes()); }
inline ir::Graph legalize(ir::Graph graph, Workarounds workarounds = {}) {
  return run_passes(std::move(graph), legalizing_passes(workarounds));
}
/// Prepares a graph for the host engine. A build does so hundreds of times, so `on_pass` is not told.
ir::Graph lay_out(ir::Graph graph);

/// Computes what depends on no input.
ir::Graph fold_constants(const ir::Graph& graph);
/// Drops ops that change nothing, merges neighbouring moves, and broadcasts in place of a tile.
ir::Graph remove_no_ops(const ir::Graph& graph);
/// Merges equal constants and equal nodes.
ir::Graph merge_duplicates(const ir::Graph& graph);
/// Makes a product with a constant a linear layer, and folds a scale or shift that follows a product or a norm, such
/// as a batch norm, into its weights.
ir::Graph fold_into_weights(const ir::Graph& graph);
/// Finds layer norms and RMS norms that are spelled out.
ir::Graph fuse_norms(const ir::Graph& graph);
/// Finds GELU, hardswish and hardsigmoid, however they are spelled.
ir::Graph fuse_activations(const ir::Graph& graph);
/// Moves the encoding of each quantize node onto the op before it.
ir::Graph absorb_quantization(const ir::Graph& graph);
/// Applies the scale of a dynamically quantized activation before its product with integer weights, and not after.
ir::Graph scale_before_byte_products(const ir::Graph& graph);
/// Leaves activations unrounded that the model rounds to 8 bits or more with a scale from their own extremes.
ir::Graph drop_dynamic_rounding(const ir::Graph& graph);
/// Converts around the ops that the NPU miscomputes with encodings that only other quantizers choose.
ir::Graph add_conversions(const ir::Graph& graph, Workarounds workarounds = {});
/// Turns another tool's encodings into equal ones that the NPU has, or else into floats.
ir::Graph repair_encodings(const ir::Graph& graph);
/// For a graph in which only constants are quantized: the float graph with the same values.
ir::Graph without_weight_encodings(const ir::Graph& graph);
/// Takes a slice of a cat from the input that holds it, so that the two never share an encoding.
ir::Graph bypass_cats(const ir::Graph& graph);
/// Asks the mask, and not the scores, where an attention score is minus infinity.
ir::Graph test_masks_directly(const ir::Graph& graph);
/// Computes in int32 what a model computes on whole numbers in floats, where the result must be exact.
ir::Graph keep_integers(const ir::Graph& graph);
/// Gives logarithms forms that need no tiny numbers, which neither fp16 nor an encoding holds.
ir::Graph stabilize_logs(const ir::Graph& graph);
/// Builds ops that the NPU lacks from those that it has.
ir::Graph replace_missing_ops(const ir::Graph& graph, Workarounds workarounds = {});
/// Spells the grid samples of volumes, which the NPU lacks, as gathers.
ir::Graph expand_grid_samples(const ir::Graph& graph);
/// Brings pools and convolutions into the forms that the NPU computes rightly.
ir::Graph regularize_windows(const ir::Graph& graph, Workarounds workarounds = {});
/// Merges axes until only reshapes touch a tensor of too high a rank.
ir::Graph lower_ranks(const ir::Graph& graph);
/// Makes spatial ops channels-last, and puts off each transpose until an op needs it, so that most cancel.
ir::Graph choose_layouts(const ir::Graph& graph);

/// Computes only the rows that a slice keeps, such as a classifier's first token. The tensors before the slice shrink
/// and lose their names, so this is for runs that read nothing but the outputs.
ir::Graph hoist_slices(const ir::Graph& graph);

// Only the compiler uses the rest, to make a graph cheaper on the NPU.

/// Gives each slice of a linear layer's output a layer of its own, as with queries, keys and values that come as one.
ir::Graph split_linears(const ir::Graph& graph);
/// Folds a constant factor on a quantized tensor, such as attention's, into the scales of the layer before it.
ir::Graph fold_factors(const ir::Graph& graph);
/// Multiplies the rows of attention's result by their factors only once its heads are joined.
ir::Graph put_off_row_factors(const ir::Graph& graph);
/// Gives batched products and softmaxes one batch axis in place of two.
ir::Graph merge_batches(const ir::Graph& graph);
/// Shows layer norms and GELUs the rows of a sequence as an image.
ir::Graph stack_rows(const ir::Graph& graph);
/// Makes linear layers 1 x 1 convolutions of such an image.
ir::Graph convolve_linears(const ir::Graph& graph);
/// Computes attention for each head by itself.
ir::Graph split_heads(const ir::Graph& graph);

}  // namespace hexcast::passes

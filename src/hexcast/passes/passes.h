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

/// Runs a pass, verifies its result, and shows the result to the context's `on_pass`. Every rewrite goes through here.
ir::Graph run_pass(const ir::Graph& graph, const Pass& pass);
ir::Graph run_passes(ir::Graph graph, std::span<const Pass> passes);

/// The passes that every command runs after import.
std::vector<Pass> simplifying_passes();
/// The passes that rewrite a graph into ops, ranks and dtypes that the NPU has.
/// They make new values, so they run before calibration.
std::vector<Pass> legalizing_passes(Workarounds workarounds = {});
/// The passes that the engine and the compiler run last. They only move values.
std::vector<Pass> layout_passes();

inline ir::Graph simplify(ir::Graph graph) { return run_passes(std::move(graph), simplifying_passes()); }
inline ir::Graph legalize(ir::Graph graph, Workarounds workarounds = {}) {
  return run_passes(std::move(graph), legalizing_passes(workarounds));
}
/// Prepares a graph for the host engine. A build does so hundreds of times, so `on_pass` is not called.
ir::Graph lay_out(ir::Graph graph);

/// Replaces each node that depends on no graph input with its constant result.
ir::Graph fold_constants(const ir::Graph& graph);
/// Drops ops that change nothing, merges neighbouring moves, and broadcasts in place of a tile.
ir::Graph remove_no_ops(const ir::Graph& graph);
/// Merges equal constants and equal nodes.
ir::Graph merge_duplicates(const ir::Graph& graph);
/// Rewrites a matmul with a constant as a linear layer. Folds a scale or shift, such as a batch norm, into the weights
/// of the matmul, convolution or norm before it.
ir::Graph fold_into_weights(const ir::Graph& graph);
/// Finds layer norms and RMS norms that are spelled out.
ir::Graph fuse_norms(const ir::Graph& graph);
/// Finds GELU, hardswish and hardsigmoid, however they are spelled.
ir::Graph fuse_activations(const ir::Graph& graph);
/// Moves the encoding of each quantize node onto the op before it.
ir::Graph absorb_quantization(const ir::Graph& graph);
/// Applies the scale of a dynamically quantized activation before its matmul with integer weights, instead of after.
ir::Graph scale_before_byte_products(const ir::Graph& graph);
/// Removes the dynamic quantization of activations: rounding to 8 bits or more with a scale from their own extremes.
ir::Graph drop_dynamic_rounding(const ir::Graph& graph);
/// Adds conversions around the ops that the NPU computes wrongly with encodings that only other quantizers choose.
ir::Graph add_conversions(const ir::Graph& graph, Workarounds workarounds = {});
/// Replaces another tool's encodings with equivalent ones that the NPU has, or else with floats.
ir::Graph repair_encodings(const ir::Graph& graph);
/// Dequantizes the constants of a graph in which nothing else is quantized, which gives an equivalent float graph.
ir::Graph without_weight_encodings(const ir::Graph& graph);
/// Takes a slice of a cat from the input that holds it, so that the two never share an encoding.
ir::Graph bypass_cats(const ir::Graph& graph);
/// Rewrites a test for attention scores of minus infinity as a test of the mask.
ir::Graph test_masks_directly(const ir::Graph& graph);
/// Computes in int32 what a model computes on whole numbers in floats, where the result must be exact.
ir::Graph keep_integers(const ir::Graph& graph);
/// Gives logarithms forms that need no tiny numbers, which neither fp16 nor an encoding holds.
ir::Graph stabilize_logs(const ir::Graph& graph);
/// Builds ops that the NPU lacks from those that it has.
ir::Graph replace_missing_ops(const ir::Graph& graph, Workarounds workarounds = {});
/// Rewrites 3-D grid samples, which the NPU lacks, as gathers.
ir::Graph expand_grid_samples(const ir::Graph& graph);
/// Rewrites pools and convolutions into the forms that the NPU computes correctly.
ir::Graph regularize_windows(const ir::Graph& graph, Workarounds workarounds = {});
/// Merges axes until only reshapes touch a tensor of too high a rank.
ir::Graph lower_ranks(const ir::Graph& graph);
/// Makes spatial ops channels-last, and puts off each transpose until an op needs it, so that most cancel.
ir::Graph choose_layouts(const ir::Graph& graph);

/// Computes only the rows that a slice keeps, such as a classifier's first token. The tensors before the slice shrink
/// and lose their names, so this is for graphs of which nothing but the outputs is read.
ir::Graph hoist_slices(const ir::Graph& graph);

// Only the compiler uses the passes below, to make a graph cheaper on the NPU.

/// Gives each slice of a linear layer's output a layer of its own. This splits a fused QKV projection, for example.
ir::Graph split_linears(const ir::Graph& graph);
/// Folds a constant factor on a quantized tensor, such as attention's, into the scales of the layer before it.
ir::Graph fold_factors(const ir::Graph& graph);
/// Finds the group norms and instance norms of images, with their bias, and their gain if it has at most `gain_bits`.
ir::Graph find_group_norms(const ir::Graph& graph, int gain_bits);
/// Finds the channel shuffles of images that are spelled as a transpose between two reshapes.
ir::Graph find_channel_shuffles(const ir::Graph& graph);
/// Computes a weighted sum of gathered taps as a matmul, if weights of `weight_bits` are as fine as its activations.
ir::Graph resample_by_matmuls(const ir::Graph& graph, int weight_bits);
/// Replaces a transpose of five axes by transposes of fewer, unless the NPU is fast with its order.
ir::Graph split_slow_transposes(const ir::Graph& graph);
/// Multiplies the rows of attention's result by their factors only once its heads are joined.
ir::Graph defer_row_factors(const ir::Graph& graph);
/// Merges the two batch axes of batched matmuls and softmaxes into one.
ir::Graph merge_batches(const ir::Graph& graph);

/// Puts zero taps around the kernels of depthwise convolutions, where the NPU fails on their size.
ir::Graph widen_depthwise_kernels(const ir::Graph& graph, Workarounds workarounds);
/// Pads before a strided fp16 max pool of a batch, as the NPU's own padding is wrong after the first image.
ir::Graph pad_float_max_pools(const ir::Graph& graph);
/// In fp16, a convolution with both stride and dilation takes thousands of times as long as one with either.
ir::Graph undilate_strided_floats(const ir::Graph& graph);
/// In fp16, an average pool takes up to thousands of times as long with most strides over 2.
ir::Graph replace_strided_float_pools(const ir::Graph& graph, Workarounds workarounds);
/// In fp16, joining a few mirrored rows on is faster than the NPU's reflection padding.
ir::Graph reflect_by_cats(const ir::Graph& graph);
/// Computes a 16-bit bilinear upsampling as two matmuls, where its result would be transposed to channels-first.
ir::Graph resize_by_matmuls(const ir::Graph& graph);
/// Reshapes a sequence's rows into an image for layer norms and GELUs.
ir::Graph stack_rows(const ir::Graph& graph);
/// From this many tokens on, 16-bit attention is faster head by head.
inline constexpr int64_t kLongSequence = 1024;
/// The ops that `tile_rows` begins an image for: long 1-D convolutions, or matmuls, norms and softmaxes too. The last
/// choice only pads long sequences to whole tiles for those ops, in one line.
enum class Tiled : uint8_t { Convolutions, All, InOneLine };
/// Breaks a sequence into the lines of an image, which the elementwise ops after those ops keep.
ir::Graph tile_rows(const ir::Graph& graph, Tiled tiled);
/// Makes channels of each 2 x 2 pixels, for a convolution that has a stride of 2 and few input channels.
ir::Graph fold_strides(const ir::Graph& graph);
/// Rewrites linear layers as 1 x 1 convolutions, with the sequence's rows reshaped into an image.
ir::Graph convolve_linears(const ir::Graph& graph);
/// Computes attention for each head by itself, unless the heads are wider than `widest` or have too few queries.
ir::Graph split_heads(const ir::Graph& graph, int64_t widest, int64_t fewest_queries = 0);
/// For a large batch, `regroup_heads` makes each matrix of queries an image whose lines are this long.
inline constexpr int64_t kQueriesInLine = 4;
/// Computes 16-bit attention for two narrow heads at a time if the sequence is short, and head by head if it is long.
ir::Graph regroup_heads(const ir::Graph& graph);
/// Replaces the moves that roll a small 16-bit image, and cut it into attention's windows, by one gather.
ir::Graph gather_rows(const ir::Graph& graph);
/// Reorders the channels of a convolution before a pixel shuffle into an RGB image, for the NPU's faster shuffle.
ir::Graph reorder_pixel_shuffles(const ir::Graph& graph);
/// Whether `split_heads` finds attention with several heads.
bool has_attention(const ir::Graph& graph);

}  // namespace hexcast::passes

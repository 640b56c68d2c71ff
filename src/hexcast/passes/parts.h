#pragma once

#include "hexcast/ir/builder.h"

// Helpers that follow a contiguous range of one axis back through reshapes and transposes.

namespace hexcast::passes {

struct Part {
  int64_t axis;
  int64_t begin;
  int64_t size;

  auto operator<=>(const Part&) const = default;
};

/// Whether the node is a reshape or a transpose that keeps the encoding.
bool is_rearrangement(const ir::Graph& graph, const ir::Node& node);
bool is_rearrangement(ir::Var result);

/// Returns the part that a slice takes; empty unless the node slices one contiguous range of one axis.
std::optional<Part> sliced_part(const ir::Graph& graph, const ir::Node& node);

/// Follows a value back through the reshapes that keep its encoding.
ir::Var before_reshapes(ir::Var x);

/// Whether both have a batch, channels and further axes, with the same sizes for the first two.
bool has_same_channels(ir::Var a, ir::Var b);

/// Whether axis 1 holds the channels of a convolution or of another spatial op, which the NPU has channels-last.
/// It looks back through at most `depth` nodes.
bool is_image(ir::Var x, int depth = 6);

/// Reshapes x. If a reshape made x, the new reshape replaces it.
ir::Var merged_reshape(ir::Var x, const Shape& shape);

/// Concatenates parts that share an encoding, which the result keeps.
ir::Var concat_encoded(const ir::Vars& parts, int64_t axis);

/// Returns the node that computes a value's elements, looking back through reshapes and transposes that keep the
/// encoding. Returns null if any of their inputs has another reader.
const ir::Node* private_source(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id);

/// Returns where a part of a reshape's or transpose's result lies in its input; empty if the part is scattered there.
std::optional<Part> part_of_input(ir::Var result, Part part);

/// Builds a part of a reshape's or transpose's result from the matching part of its input.
ir::Var rearranged_part(ir::Var result, Part part, ir::Var input_part);

/// Returns a layer's weights or bias with the listed output channels. Quantized ones keep their integers.
ir::Var with_output_channels(ir::Var constant, const Ints& channels);

/// Adds the node that made `model` once more, with its origin and encoding, but with other inputs.
ir::Var repeat_with(ir::Var model, const ir::Vars& inputs);

/// Computes the node's result with an op on other shapes, and reshapes it back.
ir::Var computed_as(const ir::Graph& graph, const ir::Node& node, const ir::Op& op, const ir::Vars& inputs);

}  // namespace hexcast::passes

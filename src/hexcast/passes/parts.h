#pragma once

#include "hexcast/ir/builder.h"

// Following a stretch of one axis back through reshapes and transposes.

namespace hexcast::passes {

struct Part {
  int64_t axis;
  int64_t begin;
  int64_t size;

  auto operator<=>(const Part&) const = default;
};

/// A reshape or a transpose that changes no encoding.
bool is_rearrangement(const ir::Graph& graph, const ir::Node& node);
bool is_rearrangement(ir::Var result);

/// Empty unless the node is a slice that takes one stretch of one axis.
std::optional<Part> sliced_part(const ir::Graph& graph, const ir::Node& node);

/// A reshape, which takes the place of one that made x.
ir::Var merged_reshape(ir::Var x, const Shape& shape);

/// The node that computes a value's elements, if only such rearrangements lie between them, and nothing else reads
/// what comes before the value. Otherwise null.
const ir::Node* private_source(const ir::Graph& graph, const ir::Uses& uses, ir::ValueId id);

/// For the result of a reshape or transpose: where a part of it lies in the input. Empty if it lies scattered.
std::optional<Part> part_of_input(ir::Var result, Part part);

/// A part of the result of a reshape or transpose, from that part of its input.
ir::Var rearranged_part(ir::Var result, Part part, ir::Var input_part);

/// Adds the node that made `model` once more, with its origin and encoding, but with other inputs.
ir::Var repeat_with(ir::Var model, const ir::Vars& inputs);

}  // namespace hexcast::passes

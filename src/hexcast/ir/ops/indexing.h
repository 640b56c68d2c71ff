#pragma once

#include "hexcast/ir/type.h"

// Indices are non-negative integers; import resolves negative ones. On the host, an index out of range is an error.

namespace hexcast::ir {

/// Inputs: table, indices. The indices' shape takes the place of `axis`.
struct Gather {
  int64_t axis;

  static std::string_view name() { return "gather"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const Gather&) const = default;
};

/// Inputs: data, and indices of the same shape apart from `axis`. Each index picks one element.
struct GatherElements {
  int64_t axis;

  static std::string_view name() { return "gather_elements"; }
  static Flow flow() { return Flow::Moves; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const GatherElements&) const = default;
};

/// The reverse of GatherElements. Inputs: data, indices, and updates of the indices' shape.
struct ScatterElements {
  enum class Combine : uint8_t { Replace, Add, Multiply, Max, Min };
  int64_t axis;
  Combine combine = Combine::Replace;

  static std::string_view name() { return "scatter_elements"; }
  Flow flow() const { return combine == Combine::Replace ? Flow::Joins : Flow::Computes; }
  Types infer(const Types& inputs) const;
  void evaluate(const Tensors& inputs, Tensors& outputs) const;
  bool operator==(const ScatterElements&) const = default;
};

using IndexingOps = OpList<Gather, GatherElements, ScatterElements>;

}  // namespace hexcast::ir

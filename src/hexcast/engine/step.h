#pragma once

#include <functional>
#include <set>

#include "hexcast/ir/graph.h"
#include "hexcast/kernels/epilogue.h"

namespace hexcast::engine {

using Kernel = std::function<void(const Tensors& inputs, Tensors& outputs)>;

/// A node, or a product with the nodes that were fused into it.
struct Step {
  /// Constants that the kernel has packed are not among the inputs.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  /// Null if the output is the input's memory under another shape.
  Kernel kernel;
  std::shared_ptr<const ir::Origin> origin;
  /// False if the values are already on the grid of the output's encoding.
  bool needs_rounding = true;
  /// For a watched output that is not rounded. Most kernels show it their result.
  std::shared_ptr<kernels::Watch> watch = nullptr;
};

/// Packed weights are fastest for many rows. In place, they take no memory of their own, and several engines share
/// them.
enum class Weights : uint8_t { Packed, InPlace };

std::vector<Step> plan_steps(const ir::Graph& graph, const std::set<std::string>& watched, Weights weights);

/// For a linear layer or an embedding table. Returns false for a node that it does not take.
bool prepare_in_place(const ir::Graph& graph, const ir::Node& node, Step& step);

/// What follows a product in the same kernel.
struct Tail {
  std::optional<ir::ValueId> residual;
  ir::Clamp clamp;
};

/// For a channels-last convolution or a matrix product. Sets the step's inputs and kernel.
void prepare_product(const ir::Graph& graph, const ir::Node& node, const Tail& tail, Step& step);

/// The fastest kernel for any other node. It takes the node's inputs.
Kernel prepare_kernel(const ir::Graph& graph, const ir::Node& node, kernels::Watch* watch = nullptr);

inline const float* floats(const Tensor& tensor) { return tensor.values<float>().data(); }
inline float* mutable_floats(Tensor& tensor) { return tensor.mutable_values<float>().data(); }

}  // namespace hexcast::engine

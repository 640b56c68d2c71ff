#pragma once

#include <functional>
#include <set>

#include "hexcast/ir/graph.h"
#include "hexcast/kernels/epilogue.h"
#include "hexcast/kernels/windows.h"

namespace hexcast::engine {

using Kernel = std::function<void(const Tensors& inputs, Tensors& outputs)>;

using kernels::Product;

/// One node, or a matmul or convolution together with the nodes that were fused into it.
struct Step {
  /// Constants that the kernel has packed are not among the inputs.
  std::vector<ir::ValueId> inputs;
  std::vector<ir::ValueId> outputs;
  /// Null if the output only aliases the input's memory under another shape.
  Kernel kernel;
  std::shared_ptr<const ir::Origin> origin;
  /// False if the values are already on the grid of the output's encoding.
  bool needs_rounding = true;
  /// Gathers the extremes of a watched output that is not rounded. Most kernels show it their result.
  std::shared_ptr<kernels::Watch> watch = nullptr;
  /// The result of the step's matmul or convolution, before anything that is fused into it.
  std::optional<ir::ValueId> layer = std::nullopt;
};

enum class Weights : uint8_t {
  /// These are the fastest for many rows.
  Packed,
  /// These take no extra memory, and several engines can share them.
  InPlace,
  /// These are packed too, but large float layers are only right to about 65 dB. That is enough for statistics.
  Approximate
};

std::vector<Step> plan_steps(const ir::Graph& graph, const std::set<std::string>& watched, Weights weights);

/// Prepares a linear layer or an embedding lookup that reads its weights in place. Returns false if it cannot.
bool prepare_in_place(const ir::Graph& graph, const ir::Node& node, Step& step);

/// The residual addition and the clamp that are fused into the kernel of a matmul or convolution.
struct Tail {
  std::optional<ir::ValueId> residual;
  ir::Clamp clamp;
};

/// Sets the step's inputs and kernel for a channels-last convolution or a matmul. If `bound` is null, the kernel
/// computes in floats.
void prepare_product(const ir::Graph& graph, const ir::Node& node, const Tail& tail, Step& step,
                     Product bound = nullptr);

/// Returns a layer that computes in integers, or null if floats suit it better. The layer rounds its input.
Product bind_integers(const ir::Graph& graph, const ir::Node& node, Weights kind);

bool is_symmetric_int8(const ir::Encoding& encoding);

kernels::WindowShape windows_of(const ir::Conv& conv, const Shape& x, const Shape& weights, const Shape& y);

/// Returns the fastest kernel for a node that the functions above do not take. The kernel takes the node's inputs.
Kernel prepare_kernel(const ir::Graph& graph, const ir::Node& node, kernels::Watch* watch = nullptr);

inline const float* floats(const Tensor& tensor) { return tensor.values<float>().data(); }
inline float* mutable_floats(Tensor& tensor) { return tensor.mutable_values<float>().data(); }

}  // namespace hexcast::engine
